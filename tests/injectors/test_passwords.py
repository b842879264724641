"""Passwords on command lines and in URLs, and the options that only look like them."""

import json
import shlex

import pytest

from injectors.checks.commands import checks_of
from injectors.shell import commands_in
from injectors.text.quoting import clip, excerpt, passage

PASSWORD = "Tr0ub4dor"
COMMANDS = [
    "mysql -u root -p{} shop",
    "mysqldump -h db -p'{} and;more' shop",
    "docker exec db /usr/bin/mariadb -uroot -p{} -e 'select 1'",
    "mysqladmin -u root password {}",
    "curl -s -u admin:{} http://db:9/",
    "curl -H 'a: b;c' -fsSLu 'admin:{}' http://db",
    "curl --proxy-user me:{} http://db",
    "curl -uadmin:{} http://db",
    "wget --http-password {} http://db",
    "http -a me:{} db/orders",
    "sshpass -p {} ssh -p 2222 box",
    "docker login -u me -p {} registry.test",
    "helm registry login -p {} registry.test",
    "az login -u me -p {}",
    "redis-cli -h db -a {} ping",
    "redis-server --requirepass {}",
    "mongosh -u me -p {}",
    "sqlcmd -S db -U sa -P {}",
    "sqlplus scott/{}@orcl",
    "ldapsearch -x -D cn=me -w {}",
    "smbclient //box/share -U me%{}",
    "lftp -u me,{} box",
    "unzip -P {} a.zip",
    "7z x -p{} a.7z",
    "ssh-keygen -t ed25519 -N {}",
    "openssl pkcs12 -passin pass:{} -in a.p12",
    "keytool -list -storepass {}",
    "htpasswd -bc users me {}",
    "rabbitmqctl add_user me {}",
    "aws configure set aws_secret_access_key {}",
    "kubectl create secret docker-registry r --docker-password {}",
    "MYSQL_PWD={} mysql shop",
    "PGPASSWORD={} psql",
    "docker run -e DB_PASS={} app",
    "psql -c \"ALTER USER me WITH PASSWORD '{}'\"",
    "mysql -e \"CREATE USER me IDENTIFIED BY '{}'\"",
    "app 'Server=db;Uid=me;Pwd={};'",
    "psql postgres://me:{}@db/shop",
    "psql postgres://me@shop:x@{}@db/shop",
    "psql postgres://me:x/{}@db/shop",
    "git clone https://{}0123456789abcdef@git.test/a.git",
    "app 'me:{}@tcp(db:3306)/shop'",
    "curl 'https://db/?user=me&pwd={}'",
    "docker --config x login -p {}",
    "redis-cli AUTH {}",
    "curl -d 'user=a&pass={}' http://db",
    "mount -o user=a,pass={} //box /mnt",
    "ansible-playbook -e ansible_become_pass={}",
    "kubectl create secret generic a --from-literal=pw={}",
    "jf rt ping --access-token {}",
    "az sql server create -u me -p {}",
    'ConvertTo-SecureString "{}" -AsPlainText',
]
SHELL_ONLY = [
    'docker login --password-stdin <<< "{}"',
    "sudo -S ls <<< {}",
    "echo {} | sudo -S ls",
    "echo 'me:{}' | chpasswd",
    "echo {} | docker login -u me --password-stdin",
    'bash -c "cd app && mysql -p{}"',
    'ssh box "redis-cli -a \\"{}\\" ping"',
    "docker login \\\n  -u me \\\n  -p {}",
]


@pytest.mark.parametrize("form", COMMANDS + SHELL_ONLY)
def test_no_quote_of_a_command_holds_its_password(form):
    command = form.format(PASSWORD)
    for quote in excerpt(command, 200), passage(command, 200), excerpt(json.dumps({"cmd": command}), 200):
        assert PASSWORD not in quote and "and;more" not in quote and "[redacted]" in quote


@pytest.mark.parametrize("form", COMMANDS)
def test_nor_does_a_command_that_is_a_list(form):
    words = shlex.split(form.format(PASSWORD))
    kept = clip(words, 200)
    assert len(kept) == len(words) and PASSWORD not in str(kept) + excerpt(json.dumps(words), 200)


def test_the_rest_of_the_command_stays():
    quote = excerpt("sshpass -p abc ssh -p 2222 box mysql -P 3306 -pabc shop && mkdir -p out", 200)
    assert quote == "sshpass -p [redacted] ssh -p 2222 box mysql -P 3306 -p[redacted] shop && mkdir -p out"


@pytest.mark.parametrize(
    "command",
    [
        "mkdir -p mysql/data",
        "mkdir mysql -p",
        "ls mysql && cp -pr a b",
        "find mysql -print",
        "find /var/lib/mysql -name a -prune",
        "mysql -u root -p shop",
        "mysql -P3306 --port=3306 shop",
        'mysql -p"$DB_PASSWORD" shop',
        "docker run -p 8080:80 --user app:app -u 1000:1000 mysql",
        "docker run --name mysql -p3306:3306 mysql",
        "docker run --name mongo -p 27017:27017 mongo",
        "docker login --password-stdin -u me",
        "psql -p 5432 -w shop",
        "pg_dump --no-password shop",
        "redis-cli -p 6379 ping ; ls -a out",
        "sshpass -e ssh -p 2222 box",
        "curl -u me https://db:8443/a",
        "curl -u $NAME:$WORD https://db",
        "curl http://db:4873/@scope/name",
        "git clone ssh://git@box:22/a.git",
        "unzip -p a.zip notes",
        "pytest -p no:cacheprovider tests/mysql",
        "openssl rsa -pubout -in a.pem",
        "cd $OLDPWD; PWD=/srv make",
        "echo done | sudo tee log",
        "SHOULD_PASS=true FIRST_PASS=1 OLD_PWD=/srv/app make bypass=all",
        "mvn -pl mysql -pl core",
        "docker run -p 8080 login-service",
    ],
)
def test_a_look_alike_stays(command):
    assert excerpt(command, 200) == command
    assert clip(command.split(), 200) == command.split()


def test_a_command_ends_with_its_line():
    assert excerpt("redis-cli ping\necho done", 200) == "redis-cli ping echo done"
    assert excerpt("docker login -u me\nmkdir -p out", 200) == "docker login -u me mkdir -p out"


def test_a_check_keeps_no_password_among_its_operands():
    (check,) = checks_of(*commands_in(f"pytest --db-password {PASSWORD} tests"), "/srv")
    assert PASSWORD not in repr(check) and "tests" in check.targets
