"""The drafts that come with Pakt. Their keys are placeholders, and their dollar limits suit $1,000."""

import json
from pathlib import Path
from typing import Any

TEMPLATES = {
    "cautious": "BTC and ETH, $75 an order, $300 in all, no borrowing; daily loss cap $12, equity floor $800",
    "balanced": "BTC, ETH and PAXG, $100 an order, up to 3× equity; no loss cap, equity floor $50",
    "aggressive": "BTC, ETH and PAXG, $1,000 an order, up to 8× equity; daily loss cap $500, equity floor $25",
    "perps-agent": "BTC and ETH, $250 an open, $1,000 in all, up to 3×, a stop required; daily loss cap $100",
    "bot": "BTC, ETH and SOL, resting orders and isolated margin, $2,500 in all, up to 3×; daily loss cap $200",
    "usdt-gateway": "USDT on Ethereum for BTC, $100 an order, 500 USDT a day; write in your Bitcoin address",
}
TEMPLATE_DEPOSIT_USD = 1_000


def template(name: str) -> dict[str, Any]:
    draft: dict[str, Any] = json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())
    return draft
