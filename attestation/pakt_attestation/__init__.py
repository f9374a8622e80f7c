"""What a relying party runs to check an enclave, its keys and its receipts."""
