"""The clients for which the usual variables are not enough, one a file."""

from proxy.launch.clients import claude_code, codex, gemini_cli, opencode, pi, qwen_code

LAUNCHES = [module.LAUNCH for module in (claude_code, codex, gemini_cli, opencode, pi, qwen_code)]
