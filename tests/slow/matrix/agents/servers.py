"""Where the MCP servers are."""

import os
import sys
from pathlib import Path

REMOTE_SHOP = os.environ["MCP_URL"]


def program(name):
    variables = {each: os.environ[each] for each in ("PYTHONPATH", "SHOP_URL")}
    return {"command": sys.executable, "args": [str(Path(__file__).with_name(name))], "env": variables}


SHOP, BASKET = program("shop_server.py"), program("basket_server.py")
