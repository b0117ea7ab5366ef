"""The words that the rules know. To teach them a name, a language or an exception, add it here."""


def _words(text: str) -> frozenset[bytes]:
    """Words are parted by spaces. A plus sign stands for a space within a phrase."""
    return frozenset(word.replace("+", " ").encode() for word in text.split())


# Names in English

PASSWORDS = _words("password passwd passphrase passcode requirepass masterauth")
"""These count at the end of a longer word too, as in PGPASSWORD."""
SHORT_PASSWORDS = _words("pass pwd pw storepass keypass dbpass pgpass smtppass sshpass rootpw bindpw psk")
SECRETS = _words("secret credential credentials apikey authtoken accesstoken")
LOGINS = _words("creds credentials login log+in sign+in logon ssh+in")
"""In a sentence, a password may follow these."""
ACCOUNTS = _words("account admin root username")
"""After these, only a word with a symbol in it is taken for a password."""
DIRECTIVES = _words("requirepass masterauth rootpw bindpw")
"""Settings that take their value after a space."""

# Names in other languages: for a password, and for a key or a token

_LANGUAGES = {
    "Arabic": ("كلمة+المرور كلمة+السر كلمة+مرور", "مفتاح"),
    "Bengali": ("পাসওয়ার্ড", "টোকেন"),
    "Chinese": ("密码 密碼 口令", "密钥 密鑰 秘钥 金鑰 令牌"),
    "Czech": ("heslo", ""),
    "Dutch": ("wachtwoord", "sleutel"),
    "Finnish": ("salasana", ""),
    "French": ("mot+de+passe mdp", "clé jeton"),
    "German": ("passwort kennwort zugangsdaten", "schlüssel"),
    "Hebrew": ("סיסמה סיסמא", ""),
    "Hindi": ("पासवर्ड", "कुंजी टोकन"),
    "Indonesian": ("kata+sandi", "kunci"),
    "Italian": ("parola+d'ordine credenziali", "chiave"),
    "Japanese": ("パスワード 暗証番号 パスフレーズ", "APIキー アクセスキー シークレット トークン 秘密鍵"),
    "Korean": ("비밀번호 패스워드 비번 암호", "API+키 토큰 시크릿"),
    "Nordic": ("lösenord passord adgangskode", ""),
    "Persian": ("رمز+عبور گذرواژه", ""),
    "Polish": ("hasło haslo", "klucz"),
    "Portuguese": ("senha palavra-passe credenciais", "chave"),
    "Russian and Ukrainian": ("пароль пароля паролем", "ключ токен секрет"),
    "Spanish": ("contraseña contrasena clave credenciales", "llave secreto"),
    "Thai": ("รหัสผ่าน", ""),
    "Turkish": ("şifre sifre parola", "anahtar"),
    "Vietnamese": ("mật+khẩu", ""),
}
FOREIGN_PASSWORDS = _words(" ".join(passwords for passwords, _ in _LANGUAGES.values()))
FOREIGN_SECRETS = _words(" ".join(secrets for _, secrets in _LANGUAGES.values()))

# What the words around a name say about it

SERVICES = _words(
    "algolia anthropic assemblyai aws azure cloudflare cohere datadog deepgram deepseek elevenlabs gemini "
    "google groq heroku mailgun mistral openai pinecone sendgrid stripe together twilio wandb"
)
SECRET_KEYS = SERVICES | _words(
    "access api auth crypto decryption enc encrypt encryption fernet hmac jwt master preshared priv private "
    "secret sign signing cursor dd functions role"
)
LIKELY_KEYS = _words(
    "account admin app application client consumer deploy developer ingest integration licence license "
    "recovery root server service session shared storage subscription tls unseal webhook write"
)
HARMLESS_KEYS = _words(
    "archive artifact asset blob bucket build cache cached chunk column commit component composite config "
    "content correlation data dedup dedupe doc document entity entry etag event expected field file foreign "
    "gpg group hash host id idempotency idempotent image index issue item job kms last lock lookup map memo "
    "message meta next node object page parent partition pgp primary project pub public publishable query "
    "range record ref registry request resource restore routing row run s3 search shard site sort source "
    "start state target task trace translation unique verify verifying socket websocket"
)
HARMLESS_TOKENS = _words(
    "bos cancel cancellation change continuation continue design end eos idempotency last lock marker mask "
    "next pad page pagination prev previous public request resume sep sequence start starting stop sync unk "
    "update delta skip"
)
HARMLESS_NAMES = _words("signingkey ClientToken clientToken --client-token")
"""Git's name for a key's id, and the idempotency tokens of AWS."""
HARMLESS_WORDS = _words("category hashed public publishable")
HARMLESS_OPENINGS = _words("allow ask enable forgot has hide icon is label require show use")
HARMLESS_ENDINGS = _words(
    "account address algorithm arn at auth aud audience cache checksum command count digest dir email "
    "enabled encoder endpoint env expiration expires expiry field file fingerprint format hash hashed hasher "
    "header hint host id identifier ids info issuer label len length limit location method mode model name "
    "names param path pattern policy prefix prompt provider pub public ref regex region salt scope scopes "
    "sha size sock store time timeout ttl type uid uri url user username uuid var version"
)
NEUTRAL_ENDINGS = _words(
    "b base confirm confirmation data dev hex input key live new old plain prod production raw staging str "
    "string test text val value"
)
LOOKUPS = _words(
    "get delete describe destroy disable fetch find has list load lookup read remove retrieve revoke rotate"
)
"""A function whose name opens so takes the id of a secret."""
VALUE_TYPES = _words(
    "address array big blob bn buffer bytes cid contract decimal error exception hex int integer key nonce "
    "num number oid pattern reader exp regex seed set signature str string symbol text ulid url uri value "
    "account block order transaction tx user"
)
"""A class with such a word in its name is no client, so what it is given is no key."""

# Sentences

DETERMINERS = _words("the this that my our your his her their new another following")
"""After these, a bare "key" in a sentence may be a credential."""
OWNERS = _words("my our your his her their")
NO_SERVICES = _words(
    "actual and any bad buffer by current dict dictionary dsa duplicate each ecdsa empty every exact extra "
    "first from full invalid its json level local old one only other per redis rsa same second single ssh "
    "storage string table unknown valid whose without wrong"
)
"""Words that stand before "key" without naming what it opens."""
COPULAS = _words("is was are ist lautet es est è é era adalah là jest är er")
LINKS = _words("be to use using with try instead now as and /")
"""These lead up to the thing itself too."""
IDENTIFIERS = _words(
    "id ids uuid guid commit revision branch tag git sha sha1 sha256 sha1sum sha256sum shasum md5 md5sum "
    "hash hashed digest checksum fingerprint thumbprint etag version build trace request job run project "
    "tenant container pod image cache public pub pubkey gpg named called ticket issue error code serial"
)
"""After these, a random word is not the secret that was mentioned."""
SENTENCE_WORDS = _words(
    "the a an is are be to of for in at on or and if else not no must you your with it this that please "
    "see min max minimum maximum step error char chars character characters bytes days digits letters "
    "zeichen caractères caracteres caratteri tekens znaków karakter"
)
"""Words that tell a remark from a passphrase."""
PROGRAMS = _words(
    "ansible bash bundle cargo curl docker env go gradle helm java kubectl make mongosh mvn mysql mysqldump "
    "node npm npx php pnpm psql pytest python python3 rails rake restic ruby sh ssh sshpass sudo terraform "
    "uv yarn"
)
"""After `NAME=value`, these are the command that the variable is set for."""
