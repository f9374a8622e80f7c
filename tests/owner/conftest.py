from tests.owner.browser_kit import browser, visit, wallet_of, wallet_package

__all__ = ["browser", "visit", "wallet_of", "wallet_package"]
