"""Secrets beside any script, and the harmless text that looks like them."""

# ruff: noqa: RUF001

import pytest

from injectors.text.quoting import clip, excerpt, passage

PASSWORD = "Qwer1234xyz"
CARDS = [
    "4222222222222",
    "3056 930902 5904",
    "378282246310005",
    "4111-1111-1111-1111",
    "2223003122003222",
    "6222021234567890128",
    "6222 0212 3456 7890 128",
    "４１１１１１１１１１１１１１１１",
    "٤١١١ ١١١١ ١١١١ ١١١١",
]
KEYS = ["sk-proj-" + "abc123" * 6, "ghp_" + "b2" * 12, "AKIA" + "C3" * 8]
NEIGHBOURS = [
    "卡号{}请退款",
    "（{}）。",
    "番号は{}です",
    "번호{}입니다",
    "карта{}, да",
    "บัตร{}ครับ",
    "卡号-{}",
    "use {} 12/28",
]
LABELS = [
    "密码：{}，请查",
    "密码是{}请查",
    "我的密碼為 {}",
    "密码{}",
    "**密码**：{}",
    "password：{}。谢谢",
    "password: {}，谢谢",
    "API Key 是 {}",
    "パスワードは{}です",
    "비밀번호: {}",
    "Пароль: {}",
    "мой пароль {}",
    "token пароль: {}",
    "كلمة المرور: {}",
    "पासवर्ड: {}",
    "mi contraseña es {}",
    "senha={}",
    "mot de passe : {}",
    "Das Passwort lautet {}",
    "令牌Bearer {}",
]


@pytest.mark.parametrize("quote", [excerpt, passage])
@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *((form, secret) for form in NEIGHBOURS for secret in (*CARDS, *KEYS)),
        *((form, PASSWORD) for form in LABELS),
        ("密码：{}", "「芝麻开门」"),
        ("支付密码：{}", "884211"),
        ("paid 2500 {}", "4111 1111 1111 1111"),
        ("{} 123", "4111 1111 1111 1111"),
    ],
)
def test_the_secret_goes_and_its_neighbours_stay(quote, form, secret):
    assert quote(form.format(secret), 200) == form.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "密码：不能为空",
        "密码错误：请重试",
        "密码：6-20位字符",
        "密码是否正确",
        "密码 bcrypt 加密",
        "密码使用sha256加密",
        "トークン: 512",
        "Пароль: неверный",
        "Passwort: ungültig",
        "la contraseña es incorrecta",
        "senha = input()",
        "senha: str",
        "resenha: excelente",
        "é task-0123456789abcdefgh",
        "at 1700000000004 ms",
        "trace_id=6222021234567890128",
        "订单号：6222021234567890128",
        "p = 0.4111111111111111",
        "hash -6222021234567890128",
    ],
)
def test_messages_code_and_logs_stay_as_they_are(text):
    assert excerpt(text, 200) == text


def test_a_member_is_judged_by_its_name_in_any_language():
    assert clip({"登录密码": "x", "senha": "x", "姓名": "x"}, 50) == {
        "登录密码": "[redacted]",
        "senha": "[redacted]",
        "姓名": "x",
    }
