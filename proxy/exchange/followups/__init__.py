"""Whatever looks at a reply and may ask again. To add one, write it in a file here and list it in `FOLLOW_UPS`."""

from proxy.exchange.followups.after_refusal import DropThinking, ResendPlain
from proxy.exchange.followups.base import FollowUp
from proxy.exchange.followups.empty_turn import EmptyTurn
from proxy.exchange.followups.hidden_rounds import HiddenRounds

# After each round they are asked in this order, and the first that wants to ask again does.
FOLLOW_UPS: tuple[type[FollowUp], ...] = (DropThinking, ResendPlain, EmptyTurn, HiddenRounds)
