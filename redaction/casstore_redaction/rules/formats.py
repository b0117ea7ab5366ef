"""The formats of the tokens that providers issue."""

import msgspec

HEX = rb"0-9a-f"
LOWER36 = rb"0-9a-z"
BASE62 = rb"0-9A-Za-z"
WORD = BASE62 + rb"_"
_BASE64_CLASS = BASE62 + rb"+/"
BASE64URL = BASE62 + rb"_\-"
DOTTED = BASE64URL + rb"."
_UPPER36 = rb"0-9A-Z"
_DASHED_HEX = HEX + rb"\-"


class Format(msgspec.Struct, frozen=True):
    """A token: one of some prefixes, then a body that runs as far as its alphabet does."""

    rule: str
    prefixes: bytes
    """Separated by spaces."""
    alphabet: bytes
    shortest: int
    longest: int
    """The longest body that is usual. A longer one is removed whole, but not followed onto another line."""
    shape: bytes = b""
    """A pattern that the body must open with."""
    weak: bool = False
    """The prefix is common in other text, so the token must stand alone and look random."""
    probe: int = 0
    """How much of the body the scan checks. It saves hits, but misses a token that is wrapped sooner."""
    mark: bytes = b""
    """What follows the probe, for a prefix that opens many long names."""
    lead: tuple[bytes, int, int] | None = None
    """The alphabet and the least and greatest length of a part of the token that comes before the prefix."""
    near: bytes = b""
    """A lower-case word that must come shortly before the token."""


_NOTHING_MORE = rb"(?![0-9A-Za-z])"
_UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

FORMATS = (
    # Model providers and their tools
    Format("openai", b"sk-proj- sk-svcacct- sk-admin- sk-None-", BASE64URL, 32, 156),
    Format("openai", b"sk-", BASE64URL, 48, 48, rb"[\w-]{16,90}T3BlbkFJ", weak=True, probe=16),
    Format("anthropic", b"sk-ant-", BASE64URL, 32, 103),
    Format("openrouter", b"sk-or-v1-", BASE62, 32, 64),
    Format("langfuse", b"sk-lf-", _DASHED_HEX, 36, 36),
    Format("sk-key", b"sk-", BASE62, 32, 48, weak=True, probe=16),
    Format("google-api-key", b"AIza", BASE64URL, 35, 35, weak=True),
    Format("google-api-key", b"AQ.Ab8RN6", BASE64URL, 32, 44),
    Format("huggingface", b"hf_ api_org_", BASE62, 34, 34, weak=True, probe=12),
    Format("groq", b"gsk_", BASE62, 40, 52),
    Format("xai", b"xai-", BASE64URL, 60, 120),
    Format("perplexity", b"pplx-", BASE62, 40, 48),
    Format("replicate", b"r8_", BASE64URL, 37, 37, weak=True),
    Format("together", b"tgp_v1_", BASE64URL, 40, 43),
    Format("cerebras", b"csk-", BASE62, 40, 48),
    Format("nvidia", b"nvapi-", BASE64URL, 48, 70),
    Format("elevenlabs", b"sk_", BASE62, 48, 48, weak=True, probe=20),
    Format("cursor", b"key_", HEX, 64, 64, weak=True, probe=10, near=b"cursor"),
    Format("langsmith", b"lsv2_pt_ lsv2_sk_", WORD, 32, 43),
    Format("pinecone", b"pcsk_", WORD, 48, 70),
    Format("wandb", b"wandb_v1_", WORD, 48, 77),
    Format("tavily", b"tvly- tvly-dev- tvly-prod-", BASE62, 16, 32),
    Format("sk-key", b"sk-api- sk-cp- sk-kimi- sk-pyx- sk-tinyfish-", BASE64URL, 32, 120, weak=True),
    Format("apify", b"apify_api_ apify_ui_", BASE62, 30, 38),
    Format("brave", b"BSA", BASE64URL, 28, 28, rb"[\w-]{28}(?![\w-])", weak=True),
    Format("browserbase", b"bb_live_ bb_test_", BASE64URL, 24, 27, weak=True),
    Format("cartesia", b"sk_car_", WORD, 20, 22, weak=True),
    Format("context7", b"ctx7sk-", _DASHED_HEX, 36, 36),
    Format("daytona", b"dtn_", HEX, 64, 64),
    Format("devin", b"apk_user_", _BASE64_CLASS, 80, 180, weak=True),
    Format("devin", b"cog_", LOWER36, 52, 52, weak=True),
    Format("e2b", b"e2b_", HEX, 40, 40, weak=True),
    Format("firecrawl", b"fc-", HEX, 32, 32, rb".{12}4.{3}[89ab].{15}\Z", weak=True, probe=13),
    Format("fireworks", b"fw_3Z", BASE62, 22, 22, weak=True),
    Format("jina", b"jina_", BASE64URL, 60, 60, weak=True),
    Format("llama-cloud", b"llx-", BASE62, 44, 52, weak=True),
    Format("runpod", b"rpa_ rps_", BASE62, 30, 52, weak=True),
    Format("voyage", b"pa-", BASE64URL, 43, 43, rb"(?=.*[A-Z]).{43}\Z", weak=True),
    # Clouds and hosting
    Format("aws-key-id", b"AKIA ASIA ABIA ACCA", _UPPER36, 16, 16, rb".{16}" + _NOTHING_MORE, weak=True),
    Format("aws-key-id", b"A3T", _UPPER36, 17, 17, rb".{17}" + _NOTHING_MORE, weak=True),
    Format("aws-session-token", b"IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz", _BASE64_CLASS, 80, 2000),
    Format("aws-bedrock", b"ABSK", _BASE64_CLASS, 100, 269, weak=True),
    Format("aws-bedrock", b"bedrock-api-key-", _BASE64_CLASS, 28, 4000),
    Format("google-oauth", b"ya29.", DOTTED, 20, 2000),
    Format("google-oauth", b"1//0", BASE64URL, 40, 110, weak=True),
    Format("google-oauth", b"GOCSPX-", BASE64URL, 24, 28),
    Format("azure", b"JQQJ99", BASE62 + rb"=", 18, 32, lead=(BASE62, 52, 52)),
    Format("azure-entra", b"Q~", DOTTED + rb"~", 30, 34, weak=True, probe=6, lead=(DOTTED + rb"~", 4, 4)),
    Format("alibaba-key-id", b"LTAI", BASE62, 12, 21, rb".{12,21}" + _NOTHING_MORE, weak=True),
    Format("digitalocean", b"dop_v1_ doo_v1_ dor_v1_", BASE62, 48, 64),
    Format("casstore", b"casstore_", HEX, 64, 64, probe=16),
    Format("cloudflare", b"cfut_ cfat_ cfk_", BASE62, 40, 48),
    Format("heroku", b"HRKU-", BASE64URL, 36, 60),
    Format("vercel", b"vcp_ vck_ vca_ vcr_ vci_", BASE64URL, 48, 56),
    Format("netlify", b"nfp_", WORD, 36, 36),
    Format("fly", b"fm2_ fm1a_ fm1r_", _BASE64_CLASS + rb"_\-", 80, 2000),
    Format("render", b"rnd_", BASE62, 28, 28, weak=True),
    Format("databricks", b"dapi", _DASHED_HEX, 32, 34, rb"[0-9a-f]{32}", weak=True),
    Format("vault", b"hvs. hvb. hvr.", BASE64URL, 24, 300),
    Format("terraform", b".atlasv1.", BASE64URL + rb"=", 48, 70, lead=(BASE62, 14, 14)),
    Format("pulumi", b"pul-", HEX, 40, 40),
    Format("doppler", b"dp.pt. dp.st. dp.ct. dp.sa. dp.said. dp.scim. dp.audit.", DOTTED, 40, 80),
    Format("1password", b"ops_eyJ", _BASE64_CLASS + rb"_\-", 100, 2000),
    Format("tailscale", b"tskey-", BASE64URL, 24, 80),
    Format("1password", b"A3-", _UPPER36 + rb"\-", 36, 37, rb"\w{6}-\w{6}-?\w{5}(?:-\w{5}){3}\Z"),
    Format("aiven", b"AVNS_", BASE64URL, 19, 19, weak=True),
    Format("akamai", b"akab-", LOWER36 + rb"\-", 33, 33, rb"\w{16}-\w{16}\Z", weak=True),
    Format("amazon-oauth", b"Atza| Atzr|", BASE64URL, 60, 600),
    Format("amazon-oauth", b"amzn1.oa2-cs.v1.", HEX, 64, 64),
    Format("amazon-oauth", b"amzn.mws.", _DASHED_HEX, 36, 36, _UUID),
    Format("aws-appsync", b"da2-", LOWER36, 26, 26, rb".{26}\Z", weak=True),
    Format("cloudflare", b"v1.0-", _DASHED_HEX, 171, 171, rb"\w{24}-\w{146}"),
    Format("deno", b"ddp_ ddo_", BASE62, 36, 36, weak=True),
    Format("docker-swarm", b"SWMTKN-1-", LOWER36 + rb"\-", 70, 90),
    Format("docker-swarm", b"SWMKEY-1-", _BASE64_CLASS, 40, 43),
    Format("firebase", b":APA91b", BASE64URL, 100, 134, lead=(BASE64URL, 11, 22)),
    Format("fly", b"fo1_", BASE64URL, 43, 43, weak=True),
    Format("openshift", b"sha256~", BASE64URL, 43, 43),
    Format("prefect", b"pnu_ pnb_", BASE62, 36, 36),
    Format("scalingo", b"tk-us-", BASE64URL, 48, 48, weak=True),
    Format("tencent-key-id", b"AKID", BASE62, 32, 32, rb".{32}\Z", weak=True),
    Format("upcloud", b"ucat_", BASE62, 24, 32, weak=True),
    Format("val-town", b"vtwn_", BASE62, 20, 32, weak=True),
    Format("yandex", b"AQVN y0_A y0__", BASE64URL, 35, 60, weak=True),
    # Source hosts, CI and package registries
    Format("github", b"ghp_ gho_ ghu_", BASE62, 36, 36),
    Format("github", b"ghr_", BASE62, 36, 76),
    Format("github", b"ghs_", BASE62, 36, 36),
    Format("github", b"ghs_", DOTTED, 36, 1000, rb"\d+_eyJ"),
    Format("github", b"github_pat_", WORD, 48, 82),
    Format(
        "gitlab", b"glpat- glrt- gldt- glcbt- glptt- glagent- gloas- glft- glsoat- glimt-", DOTTED, 20, 320
    ),
    Format("gitlab", b"glffct- glrtr- glwt- GR1348941", DOTTED, 20, 320),
    Format("atlassian", b"ATATT ATCTT", BASE64URL + rb"=", 80, 200, weak=True),
    Format("atlassian", b"ATBB", BASE64URL + rb"=", 24, 40, weak=True),
    Format("circleci", b"CCIPAT_ CCIPRJ_", WORD, 48, 63),
    Format("buildkite", b"bkua_", BASE62, 40, 53),
    Format("npm", b"npm_", BASE62, 36, 36),
    Format("pypi", b"pypi-AgE", BASE64URL, 48, 1000),
    Format("rubygems", b"rubygems_", HEX, 48, 48),
    Format("crates-io", b"cio", BASE62, 32, 32, rb".{32}" + _NOTHING_MORE, weak=True, probe=14),
    Format("nuget", b"oy2", LOWER36, 43, 43, rb".{43}" + _NOTHING_MORE, weak=True),
    Format("docker-hub", b"dckr_pat_ dckr_oat_", BASE64URL, 24, 32),
    Format("jfrog", b"AKCp", BASE62, 64, 70, weak=True),
    Format("jfrog", b"cmVmdGtu", BASE62, 48, 56),
    Format("jfrog", b"cmVmd", BASE62, 59, 59, rb".{59}" + _NOTHING_MORE, weak=True),
    Format("atlassian", b"BBDC-", _BASE64_CLASS, 32, 44),
    Format("buildkite", b"bkaa_ bkaj_ bkar_ bkct_ bkpt_ bkpat_ bkps_", DOTTED, 40, 333),
    Format("clojars", b"CLOJARS_", BASE62, 60, 60),
    Format("cloudsmith", b"csa_", BASE62, 36, 36, weak=True),
    Format("harness", b"pat. sat.", DOTTED, 68, 68, rb"[\w-]{22}\.\w{24}\.\w{20}", weak=True),
    Format("infracost", b"ico-", BASE62, 32, 32, rb"(?=.*[A-Z]).{32}\Z", weak=True),
    Format("octopus", b"API-", _UPPER36, 26, 32, weak=True, probe=12),
    Format("packagist", b"packagist_", WORD, 64, 100, rb"[a-z]{3}_[0-9a-f]{60}"),
    Format("sonar", b"squ_ sqp_ sqa_", HEX, 40, 40),
    Format("sourcegraph", b"sgp_", WORD, 40, 57, rb"(?:local_|[0-9a-f]{16}_)?[0-9a-f]{40}\Z"),
    Format("sourcegraph", b"sgd_", HEX, 64, 64),
    # Data and monitoring
    Format("airtable", b"pat", BASE62 + rb".", 79, 79, rb"\w{14}\.[0-9a-f]{64}", probe=14, mark=b"."),
    Format("axiom", b"xaat- xapt-", _DASHED_HEX, 36, 36, _UUID),
    Format("clickhouse", b"4b1d", BASE62, 38, 38, rb"(?=.*[G-Z]).{38}\Z", weak=True),
    Format("cockroach", b"CCDB1_", WORD, 63, 63),
    Format("datastax", b"AstraCS:", BASE62 + rb":", 80, 89),
    Format("dynatrace", b"dt0c01. dt0s01. dt0s02. dt0s08. dt0s16.", BASE62 + rb".", 70, 89),
    Format("elastic", b"essu_", _BASE64_CLASS + rb"_\-", 60, 200, weak=True),
    Format("grafana", b"eyJrIjoi", _BASE64_CLASS, 40, 400),
    Format("honeycomb", b"hcaik_ hcbik_ hcxik_", LOWER36, 58, 58),
    Format("mongodb-atlas", b"mdb_sa_sk_", BASE64URL, 40, 40),
    Format("new-relic", b"NRAK- NRAA- NRRA- NRII- NRIQ-", BASE64URL, 25, 42),
    Format("posthog", b"phx_ phs_", BASE62, 40, 49, weak=True),
    Format("rootly", b"rootly_", HEX, 64, 64),
    Format("segment", b"sgp_", BASE62, 64, 64),
    Format("xata", b"xau_", BASE62, 32, 33, weak=True),
    # Messaging, payments and other services
    Format("slack", b"xoxb-", BASE62 + rb"\-", 32, 60, rb"\d"),
    Format("slack", b"xoxp- xoxa- xoxs- xoxr- xoxo-", BASE62 + rb"\-", 32, 76, rb"\d"),
    Format("slack", b"xapp-", BASE62 + rb"\-", 48, 92, rb"\d"),
    Format("slack", b"xoxc- xoxe- xoxe.xoxp- xoxe.xoxb-", BASE62 + rb"\-", 48, 170),
    Format("slack", b"xoxd-", _BASE64_CLASS + rb"\-", 48, 300),
    Format("telegram", b":A", BASE64URL, 34, 34, probe=12, lead=(rb"0-9", 8, 11)),
    Format("twilio", b"SK", HEX, 32, 32, rb".{32}" + _NOTHING_MORE, weak=True, probe=10),
    Format("sendgrid", b"SG.", DOTTED, 60, 66, rb"[\w-]{20,24}\.", weak=True),
    Format("mailgun", b"key-", LOWER36, 32, 32, rb".{32}" + _NOTHING_MORE, weak=True, probe=12),
    Format("resend", b"re_", WORD, 33, 33, rb"[^_]{8}_[^_]{24}", weak=True, probe=21),
    Format("stripe", b"sk_live_ sk_test_ rk_live_ rk_test_ sk_prod_ rk_prod_", BASE62, 20, 99),
    Format("webhook-secret", b"whsec_", _BASE64_CLASS, 24, 64),
    Format("square", b"sq0atp- sq0csp-", BASE64URL, 22, 60),
    Format("square", b"EAAA", BASE64URL, 56, 60, weak=True),
    Format("shopify", b"shpat_ shpca_ shppa_ shpss_", BASE62, 32, 32),
    Format("supabase", b"sbp_ sbp_oauth_ sbp_v0_", BASE62, 40, 40),
    Format("supabase", b"sb_secret_", BASE64URL, 24, 31),
    Format("neon", b"napi_", BASE62, 48, 64, weak=True, probe=12),
    Format("neon", b"npg_", BASE62, 12, 16, weak=True),
    Format("planetscale", b"pscale_pw_ pscale_tkn_ pscale_oauth_", DOTTED + rb"=", 32, 64),
    Format("sentry", b"sntryu_", BASE62, 48, 64),
    Format("sentry", b"sntrys_", _BASE64_CLASS + rb"=_", 80, 300),
    Format("grafana", b"glsa_", WORD, 32, 41),
    Format("grafana", b"glc_", _BASE64_CLASS, 32, 200),
    Format("linear", b"lin_api_ lin_oauth_", BASE62, 32, 64),
    Format("notion", b"ntn_", BASE62, 40, 46),
    Format("notion", b"secret_", BASE62, 43, 43, weak=True, probe=16),
    Format("postman", b"PMAK-", BASE62 + rb"\-", 48, 59),
    Format("postman", b"PMAT-", BASE62, 26, 26),
    Format("adafruit", b"aio_", BASE62, 28, 28, rb".{28}\Z", weak=True),
    Format("adobe", b"p8e-", BASE64URL, 32, 32, weak=True),
    Format("braintree", b"access_token$production$ access_token$sandbox$", LOWER36 + rb"$", 49, 49),
    Format("brevo", b"xkeysib- xsmtpsib-", BASE62 + rb"\-", 64, 81),
    Format("canva", b"cnvca", BASE64URL, 51, 51, weak=True),
    Format("clickup", b"pk_", _UPPER36 + rb"_", 36, 42, rb"\d{3,9}_[^_]{32}\Z", weak=True, probe=6),
    Format("contentful", b"CFPAT-", BASE64URL, 40, 43),
    Format("dropbox", b"sl.u. sl.A sl.B sl.C", BASE64URL, 120, 2000, weak=True),
    Format("duffel", b"duffel_live_ duffel_test_", BASE64URL + rb"=", 43, 43),
    Format("easypost", b"EZAK EZTK", BASE62, 54, 54, weak=True),
    Format("facebook", b"EAA", BASE62, 90, 300, rb"(?!.*AAAA)[A-Z]", weak=True, probe=12),
    Format("figma", b"figd_ figu_ figr_", BASE64URL, 38, 42),
    Format("flutterwave", b"FLWSECK- FLWSECK_TEST-", BASE62 + rb"\-", 12, 50),
    Format("frame-io", b"fio-u-", BASE64URL + rb"=", 64, 64),
    Format("hubspot", b"pat-na1- pat-na2- pat-na3- pat-eu1- pat-ap1-", _DASHED_HEX, 36, 36, _UUID),
    Format("inngest", b"signkey-prod- signkey-test- signkey-branch-", HEX, 64, 64),
    Format("intercom", b"dG9rO", _BASE64_CLASS, 54, 54, weak=True),
    Format("intra42", b"s-s4t2ud- s-s4t2af-", BASE62, 64, 64),
    Format("mailersend", b"mlsn.", BASE62, 30, 64),
    Format("mapbox", b"sk.eyJ tk.eyJ", DOTTED, 40, 400),
    Format("mercado-pago", b"APP_USR-", _DASHED_HEX, 60, 70, rb"\d+-\d{6}-"),
    Format("miro", b"eyJtaXJv", BASE64URL, 30, 128),
    Format("nylas", b"nyk_", WORD, 60, 67, weak=True),
    Format("onesignal", b"os_v2_app_ os_v2_org_", LOWER36, 100, 103),
    Format("paddle", b"pdl_live_apikey_ pdl_sdbx_apikey_", WORD, 50, 53),
    Format("pinterest", b"pina_ pinr_", BASE64URL, 40, 200, weak=True),
    Format("plaid", b"access-production- access-development- access-sandbox-", _DASHED_HEX, 36, 36, _UUID),
    Format("polar", b"polar_at_ polar_oat_ polar_pat_", BASE64URL, 32, 43, weak=True),
    Format("readme", b"rdme_", LOWER36, 70, 70),
    Format("salesforce", b"!AQ !AR", DOTTED, 60, 110, lead=(BASE62, 15, 15)),
    Format("salesforce", b"5Aep861", DOTTED + rb"=", 40, 90),
    Format("settlemint", b"sm_aat_ sm_pat_ sm_sat_", BASE62, 16, 16, weak=True),
    Format("shippo", b"shippo_live_ shippo_test_", BASE62, 40, 40),
    Format("trello", b"ATTA", BASE62, 72, 72, rb"[0-9a-f]{64}", weak=True),
    Format("typeform", b"tfp_", WORD, 56, 59, weak=True),
    Format("unkey", b"unkey_", BASE62, 20, 32, weak=True),
    Format("wakatime", b"waka_", _DASHED_HEX, 36, 36, _UUID),
    Format("xendit", b"xnd_production_ xnd_development_", BASE62, 40, 72),
    Format("zuplo", b"zpka_", WORD, 41, 41),
    # Standards
    Format("jwt", b"eyJ", DOTTED, 36, 4000, rb"[\w-]{7,}+\.[\w-]*+\.[\w.-]{16}", weak=True),
    Format("age", b"AGE-SECRET-KEY-1", _UPPER36, 48, 58),
)
