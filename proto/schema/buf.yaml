version: v2
lint:
  use: [STANDARD]
  # Status and fault names are public as they stand.
  ignore_only:
    ENUM_VALUE_PREFIX: [pakt/v1/receipt.proto]
breaking:
  use: [FILE]
