"""Personal data, and figures that look like it. The cases are made up and model-labelled."""

import subprocess
import sys

import pytest

from casstore_redaction import Policy

from .cases import SETTINGS, fill

POLICY = Policy(pii=True)
PERSONAL = """
GET /find?who=«=li.wei%40acme.example»&page=2
GET /members/«=li@acme.example»/invoices
next=%2Fu%3Fto%3D«=li%2540acme.example»
write to «=zoë.müller@bücher.example», or «=иван@почта.рф».
请发到«=li@acme.example»谢谢
<a href="mailto:«=li&#64;acme.example»">
Li <«=li [at] acme [dot] example»>
To: «==C3=A9mile.zola@acme.example», «=zo=C3=AB.m=C3=BCller@b=C3=BCcher.example»
write to «=li.w=»⏎«=ei@acme.example» or «=li@ac=»⏎«=me.example» or «=li=»⏎«=@acme.example»
From: =?utf-8?Q?«=zo=C3=AB=40acme=2Eexample»?=
cc:⏎REPLY_TO=⏎«=li@acme.example»
home = «=212-555-1234», to=«=212-555-1234»⏎* «=212-555-1234»⏎call «=512-256-1024»
phone_number=«=2025550147»&x=1
{"homePhone": "«=2025550147»", "id": "2025550148"}
<tel>«=0612345678»</tel>
Telefonnummer: «=030/901820»
手机号：«=13812345678»
call me on «=98765 43210» today
try «=020 7946 0321» or «=07700 900456».
au «=06 39 98 12 34» ou «=01.99.00.12.34»
bei «=030 23125456» oder
at «=03-5550-1234», «=(02) 5550 1234», «=(11) 91234-5678» and «=8 (912) 345-67-89»
ring «=202 555 0147» or «=1-800-555-0199»
sms «=+12025550147» 200 and to=«=%2B447700900456»
«=+49 30 23125456» and «=+44 (0)20 7946 0321»
an «=089/23125456» an
id,name,home_phone,ssn⏎2025550148,"Li, Wei",«=2025550147»,«=457551234»⏎2,Zoë,,«=457551235»
| size | Mobile |⏎|---|---|⏎| 2025550148 | «=2025550147» |
SSN: «=457551234»
social_security_number = '«=457 55 1234»'
card «=4242.4242.4242.4242», or «=5555 5555 5555 4444» 123
iban: «=de89370400440532013000»
«=198.51.100.23» - - "GET / HTTP/1.1" 200
from «=8.8.4.4» port 22, and http://«=93.184.216.34»:8080/
peer [«=2001:db8:85a3::8a2e:370:7334»]:443 left
""".strip().split("\n")  # noqa: RUF001
HARMLESS = """
<path d="M 212 555 1200 L 415 310 2100 z"/>
<polygon points="212 555 1200"/>
M12 4c-212-555-1200 3 4 5l45.5.25.75 2z
n = (a << 8)+16777216*b; t = now +31536000000; y = x +12025550147 * 2
x = 512-128-1024; y = 2 * 768-064-2048
x = 512-256-1024; n=512-256-1024; f(800-250-1200); return 512-256-1024
y = 713-245-1031; total += 713-245-1031; z = 2 * 713-245-1031
style width=40px.wide
sizes 640 480 212 555 1200 300
at 2026-01-04 09:15:22 +0100, 04.01.2026 10:15, 01-04-2026 12
+33.8688197, +151.2092955, Boston 02134-1234, ISBN 0-306-40615-2
mobile: 1048576, cell 12, phone: 2026-01-04, microphone: 44100000, hotel 123456789
pkg@1.2.3-beta.rc ssh://deploy@build.acme.example y = x@self.weight + q@k.transpose(0)
127.0.0.1 0.0.0.0 10.2.3.4 192.168.1.20 255.255.255.0 ::1 fe80::1 999.1.2.3
Chrome/120.0.6099.71 Chrome/99.0.48.51 version 23.4.0.21 pkg==31.2.3.4 1.3.6.1.4.1 see 4.2.1.3
2026:01:04 12:30:45, std::vector, 20:30:ab:cd:ef:01
""".strip().split("\n")


@pytest.mark.parametrize("template", PERSONAL + HARMLESS)
def test_exactly_the_personal_data_goes(template):
    for setting in SETTINGS.values():
        case = setting(fill(template))
        output = POLICY.redact(case.text.encode())
        assert case.is_clean(output), output
        assert POLICY.redact(output) == output


def test_a_number_goes_under_its_name_in_a_value():
    value = {"phone": 2025550147, "ssn": 457551234, "size": 2025550147}
    expected = {"phone": "[redacted:phone]", "ssn": "[redacted:ssn]", "size": 2025550147}
    assert POLICY.redact_value(value) == expected


def test_the_numbering_plans_are_loaded_only_for_phones():
    program = (
        "import sys, casstore_redaction as r; r.Policy(pii=['email']).redact(b'+44 20 7946 0321');"
        "sys.exit('phonenumbers' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
