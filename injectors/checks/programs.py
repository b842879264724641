"""The runners that are known by name, and what their options mean."""

from typing import Literal, NamedTuple

Kind = Literal["test", "lint", "types", "build", "any"]


class Runner(NamedTuple):
    kind: Kind
    family: str
    """Whose forms its output has."""
    narrowing: str = ""
    """Options whose value picks a part of what it would check."""
    needs: str = ""
    """Without one of these options it is no check."""


_JEST = (
    "-t --testNamePattern --test-name-pattern --testPathPattern --testPathPatterns --testPathIgnorePatterns --exclude "
    "--project --selectProjects --shard -g --grep --grep-invert --spec"
)
_CARGO = "-p --package --test --bin --example --exclude --skip --manifest-path -E --filterset --partition"
_DOTNET = "--filter --project -f --framework"
RUNNERS: dict[str, Runner] = {
    "pytest": Runner("test", "pytest", "-k -m --deselect --ignore --ignore-glob"),
    "unittest": Runner("test", "unittest", "-k -p -s"),
    "manage.py test": Runner("test", "unittest", "-k --tag"),
    "runtests.py": Runner("test", "unittest", "-k"),
    "ruff check": Runner("lint", "ruff", "--select --ignore"),
    "ruff format": Runner("lint", "format", needs="--check --diff"),
    "black": Runner("lint", "format", needs="--check"),
    "isort": Runner("lint", "format", needs="--check --check-only -c"),
    "flake8": Runner("lint", "flake8", "--select --ignore"),
    "pylint": Runner("lint", "flake8", "--disable --enable"),
    "pre-commit run": Runner("lint", "pre-commit"),
    "mypy": Runner("types", "mypy", "-p -m"),
    "pyright": Runner("types", "pyright"),
    "basedpyright": Runner("types", "pyright"),
    "ty check": Runner("types", "ruff"),
    "jest": Runner("test", "jest", _JEST),
    "vitest": Runner("test", "vitest", _JEST),
    "mocha": Runner("test", "mocha", _JEST),
    "playwright test": Runner("test", "playwright", _JEST),
    "bun test": Runner("test", "bun", _JEST),
    "deno test": Runner("test", "deno", "--filter"),
    **dict.fromkeys(("node", "tsx"), Runner("test", "node", _JEST, needs="--test")),
    "cypress run": Runner("test", "mocha", _JEST),
    "eslint": Runner("lint", "eslint"),
    "oxlint": Runner("lint", "eslint"),
    "prettier": Runner("lint", "format", needs="--check -c"),
    **dict.fromkeys(("biome check", "biome lint", "biome ci"), Runner("lint", "biome")),
    **dict.fromkeys(("tsc", "vue-tsc", "tsgo"), Runner("types", "tsc", "-p --project")),
    **dict.fromkeys(("vite build", "next build"), Runner("build", "bundler")),
    "go test": Runner("test", "go", "-run -skip -bench"),
    "go build": Runner("build", "go-build"),
    "go vet": Runner("lint", "go-build"),
    "staticcheck": Runner("lint", "go-build"),
    "golangci-lint run": Runner("lint", "golangci"),
    **dict.fromkeys(("cargo test", "cargo nextest"), Runner("test", "cargo", _CARGO)),
    **dict.fromkeys(("cargo build", "cargo check"), Runner("build", "rustc", _CARGO)),
    "cargo clippy": Runner("lint", "rustc", _CARGO),
    "cargo fmt": Runner("lint", "format", needs="--check"),
    "dotnet test": Runner("test", "dotnet", _DOTNET),
    "dotnet build": Runner("build", "msbuild", _DOTNET),
    "dotnet format": Runner("lint", "format", needs="--verify-no-changes"),
    "javac": Runner("build", "cc"),
    "ctest": Runner("test", "ctest", "-R -E -L --test-dir"),
    "cmake": Runner("build", "cc", "--target", needs="--build"),
    "rspec": Runner("test", "rspec", "-e"),
    **dict.fromkeys(("phpunit", "pest"), Runner("test", "phpunit", "--filter --testsuite --group")),
    "shellcheck": Runner("lint", "shellcheck"),
}
ALIASES = {"py.test": "pytest", "gotestsum": "go test", "mvnw": "mvn", "gradlew": "gradle", "gmake": "make"}
CARGO_ALIASES = {"t": "test", "b": "build", "c": "check"}

PACKAGE_MANAGERS = frozenset(("npm", "pnpm", "yarn", "bun"))
TASK_RUNNERS = PACKAGE_MANAGERS | {
    "make", "mise", "just", "task", "tox", "nox", "turbo", "nx", "deno", "hatch", "pdm", "pixi", "poe", "rake", "mvn",
    "gradle", "rye", "pants", "bazel", "ng", "react-scripts", "mix", "rails", "swift", "flutter", "dart", "sbt",
    "composer",
}  # fmt: skip
TASK_NARROWING = (
    "--filter -F --workspace -w -pl --projects --tests -Dtest -Dit.test -Dgroups -DexcludedGroups -f --file -k -run "
    f"--test_filter --only --name --include {_JEST}"
)
TASK_DIRECTORY = "-C --cwd --prefix --dir --directory"

VALUED = frozenset(
    "-n -j -o -c -p -W -r --tb --maxfail --timeout -timeout -count -parallel --reporter --config --config-file --color "
    "--cov-report --durations --junitxml --rootdir --format --output-format --max-warnings --ext --maxWorkers "
    "--workers --jobs --logger --verbosity --configuration --target --module --moduleResolution --types "
    "--python-version -coverprofile --test-threads --import -D -A --settings --retries --cov-config --log-level "
    "--log-cli-level --dist --basetemp --junit-xml --pool".split()
)
"""Options whose value is the next word, and changes nothing of what is checked."""
NARROWING_SWITCHES = frozenset(
    "--lf --last-failed --onlyChanged --onlyFailures --changed --lib --doc --bins --examples -short -DskipTests "
    "-Dmaven.test.skip -DskipITs".split()
)
WIDENING = "-tags --tags --features"
WIDENING_SWITCHES = frozenset(
    "-race --workspace --all-features --all-targets --ignored --include-ignored --strict".split()
)
ONLY_INFORMS = frozenset(
    "--version -V --help -h --collect-only --co --list -list --listTests --list-tests --dry-run --init --showConfig "
    "--fixtures --markers --watch --watchAll --show-settings --print-config --no-run".split()
)

NO_WRAPPERS = frozenset(
    "echo printf which type whereis command man help info cat ls cd rm mv cp mkdir touch grep rg egrep ag find fd git "
    "gh head tail less more wc sed awk pip pip3 pipx uv poetry conda brew apt apt-get pgrep pkill killall kill ps file "
    "stat du tree test [ for case export source . python node go cargo dotnet docker tee diff chmod ln open code vim "
    "watch xargs ssh curl wget alias unset hash pushd rmdir bat nl sort jq locate tldr pidof asdf gem".split()
)
"""Programs that take a runner's name as data, as in `which pytest`."""
