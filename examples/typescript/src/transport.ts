// The channel to a host: TLS, an API token, and faults.
import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, credentials, Metadata, type requestCallback, type ServiceError, status } from "@grpc/grpc-js";
import type { PaktServiceClient } from "./generated/pakt/v1/PaktService.js";
import { v1 } from "./schema.js";

export type Access = {
  /** PEM. Without it, the public authorities. */
  ca?: Buffer;
  /** PEM, both or neither, for mutual TLS. */
  certificate?: Buffer;
  key?: Buffer;
  token?: string;
};

export class Fault extends Error {
  readonly code: string;
  readonly retry: string;

  constructor(error: ServiceError) {
    const [code] = error.metadata.get("pakt-fault");
    // Without the trailer the call broke on the way, perhaps after the answer was stored.
    const broken = error.code === status.RESOURCE_EXHAUSTED ? "overloaded" : "unavailable";
    super(code ? error.details : `${broken}: ${error.details}`);
    this.code = String(code ?? broken);
    this.retry = String(error.metadata.get("pakt-retry")[0] ?? "wait");
  }
}

const TIMEOUT_MS = 30_000;
const PAUSES_MS = [100, 500, 2_000];
const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|\[::1\]):\d+$/;

type Call<Response> = (
  service: PaktServiceClient,
  ...rest: [Metadata, CallOptions, requestCallback<Response>]
) => unknown;

export class Host {
  readonly #service: PaktServiceClient;
  readonly #metadata = new Metadata();

  constructor(address: string, { ca, certificate, key, token }: Access = {}) {
    // A token must never leave this machine in the clear.
    const plain = LOOPBACK.test(address) && !ca && !key;
    const channel = plain ? credentials.createInsecure() : credentials.createSsl(ca, key, certificate);
    this.#service = new v1.PaktService(`dns:///${address}`, channel, { "grpc.enable_http_proxy": 0 });
    if (token) this.#metadata.set("authorization", `Bearer ${token}`);
  }

  /** Sending the same request again is safe: if it was decided, it gets the stored answer. */
  async call<Response>(send: Call<Response>): Promise<Response> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await new Promise<Response>((resolve, reject) =>
          send(this.#service, this.#metadata, { deadline: Date.now() + TIMEOUT_MS }, (error, response) =>
            error ? reject(new Fault(error)) : resolve(response!),
          ),
        );
      } catch (error) {
        if (!(error instanceof Fault) || error.retry === "fix" || attempt === PAUSES_MS.length) throw error;
        await sleep(PAUSES_MS[attempt]);
      }
    }
  }

  close() {
    this.#service.close();
  }
}
