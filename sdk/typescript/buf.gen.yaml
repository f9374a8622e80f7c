version: v2
clean: true
inputs:
  - directory: ../../proto/schema
    paths:
      - ../../proto/schema/pakt/v1/pakt_service.proto
      - ../../proto/schema/pakt/v1/witness_service.proto
      - ../../proto/schema/pakt/v1/evidence.proto
plugins:
  - local: protoc-gen-es
    out: src/generated
    include_imports: true
    opt: [target=ts, import_extension=js]
