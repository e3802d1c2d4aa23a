"""What the command tells an order's process, and what it hears back.

The news is a file of JSON lines, written as things happen. So what was paid is known even if the process is
killed.
"""

from enum import StrEnum
from typing import NamedTuple


class Setup(NamedTuple):
    app: str
    export: str
    folder: str  # its own, for the news, the files that it delivers, and HOME
    budget: float  # what is left of it
    allowed: list[str]
    real_aws: bool


NEWS = "news"
BUDGET_SPENT, INTERRUPTED = "The trial's budget is spent.", "The trial was interrupted."


class News(StrEnum):
    BEGAN = "began"  # `tmp` is the working folder
    COST = "cost"  # a row's `key` and `facts`, in place of any earlier ones, and whether it `is_paid`
    READ = "read"  # the `key` of the export's row that answered it, or none if it was live
    EFFECT = "effect"  # `name`, `how`, `arguments`, and the `key` of any row that answered it
    ANSWER = "answer"  # the `question`, and the `key` of the row that answered it
    STOPPED = "stopped"  # `why`, and `ends_trial` if no other order could get further
    ENDED = "ended"  # `status`, `seconds`, `error`, `content`, `files`


class How(StrEnum):
    SAME = "recorded"
    CHANGED = "recorded, with other arguments"
    UNCOMPARED = "recorded, with arguments that cannot be compared"
    LIVE = "made for real"
    LEFT = "made then, but not this time"
