// The .proto files, loaded with the options that `npm run build` generates their types with.
import { fileURLToPath } from "node:url";
import { loadPackageDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { ProtoGrpcType } from "./generated/pakt_service.js";

const definition = loadSync("pakt/v1/pakt_service.proto", {
  includeDirs: [fileURLToPath(new URL("../../../proto/schema", import.meta.url))],
  longs: String,
  enums: String,
  defaults: true,
  oneofs: true,
});

export const { v1 } = (loadPackageDefinition(definition) as unknown as ProtoGrpcType).pakt;
