"""The runners of Java and .NET."""

from injectors.checks.runners.record import SOME, Builder, Program, TaskRunner, TestRunner

_DOTNET_NARROWING = "--filter --project -f --framework"

RUNNERS = {
    "maven": TaskRunner(
        Program("mvn", aliases="mvnw"),
        Program("mvn test", includes="mvn compile"),
        Program("mvn package", includes="mvn compile, mvn test"),
        Program("mvn verify", includes="mvn compile, mvn test, mvn package"),
        Program("mvn install", includes="mvn compile, mvn test, mvn package, mvn verify"),
        summary=(rf"BUILD FAILURE|Tests run: \d+, Failures: (?:{SOME}|0, Errors: {SOME})", "[INFO] BUILD FAILURE"),
        red=("Failed to execute goal", "[ERROR] Failed to execute goal on project calc"),
        green=(rf"BUILD SUCCESS$|Tests run: {SOME}, Failures: 0, Errors: 0, Skipped: \d+$", "[INFO] BUILD SUCCESS"),
        failing=(
            r"(?:\w+\.)*(\w+)(?:\(\S*\))?(?: --)? +Time elapsed.*<<< (?:FAILURE|ERROR)|\w+(?:Tests?|IT)\.(\w+):\d+",
            "[ERROR]   CalcTest.adds:9 expected: <2>",
        ),
        per_package=True,
    ),
    "gradle": TaskRunner(
        Program("gradle", "-x --exclude-task", aliases="gradlew"),
        Program("gradle test", includes="gradle compileJava, gradle compileTestJava, gradle compileKotlin"),
        Program("gradle check", includes="gradle test, gradle compileJava"),
        Program("gradle build", includes="gradle test, gradle check, gradle assemble, gradle compileJava"),
        summary=(rf"BUILD FAILED|\d+ tests? completed, {SOME} failed", "BUILD FAILED in 2s"),
        red=(r"FAILURE: Build |> Task \S+ FAILED", "> Task :app:test FAILED"),
        green=("BUILD SUCCESSFUL", "BUILD SUCCESSFUL in 2s"),
        failing=(r"\w\S* > (.+?)(?:\(\))? FAILED$", "CalcTest > adds() FAILED"),
    ),
    "dotnet": TestRunner(
        Program("dotnet test", _DOTNET_NARROWING, includes="dotnet build"),
        summary=("Failed! +- Failed:|Test Run Failed|Test run summary: Failed", "Failed!  - Failed:     1, Passed: 2"),
        red=(rf"Test summary: total: \d+, failed: {SOME}", "Test summary: total: 3, failed: 1, succeeded: 2"),
        green=(
            rf"Passed! +- Failed:|Test Run Successful|Test summary: total: {SOME}, failed: 0|Test run summary: Passed",
            "Passed!  - Failed:     0, Passed:     3",
        ),
        empty=("No test matches", "No test matches the given testcase filter `Z`"),
        failing=(r"Failed (?:\w+\.)*(\w+)(?:\(.*\))? \[", "  Failed App.CalcTests.Adds [3 ms]"),
        compiler="msbuild",
        per_package=True,
    ),
    "msbuild": Builder(
        Program("dotnet build", _DOTNET_NARROWING),
        red=(r"Build FAILED|Build failed with|\S.*: error [A-Z]+\d+: ", "A.cs(3,1): error CS1002: ; expected"),
        green=("Build succeeded", "Build succeeded."),
    ),
}
