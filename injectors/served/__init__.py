"""The tools that the proxy offers and answers itself."""

from injectors.served.recall import RECALL, RECALL_GROUP, wanted_part
from injectors.served.serving import SET_SLOTS, serve, specs_for
from injectors.served.specs import BadCallError, ServedResult, ToolSpec
