"""Services that sell other vendors' models, and whose rules hold on top of a model's own profile."""

import re

_COPILOT_MODEL = re.compile(r"(?:^|/)(?:github[-_]?)?copilot[/:]", re.I)
_COPILOT_HOST = re.compile(r"(?:^|\.)githubcopilot\.com$|^copilot-api\..*\.ghe\.com$")


def bills_user_turns(model: str, host: str) -> bool:
    """A request that ends in a user's message is billed as a new one, and a tool step is free."""
    return bool(_COPILOT_MODEL.search(model) or _COPILOT_HOST.search(host))
