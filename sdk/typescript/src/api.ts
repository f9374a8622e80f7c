// HTTP calls to `pakt api`. Nothing here is verified.
import {
  create,
  type DescMethod,
  fromJson,
  type MessageInitShape,
  type MessageShape,
  toJson,
} from "@bufbuild/protobuf";
import { Fault, invalid, messageOf, parsing, type Retry } from "./faults.js";
import { WitnessService } from "./generated/pakt/v1/witness_service_pb.js";

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;
export type CallOptions = { signal?: AbortSignal; timeoutMs?: number };

// The API gives up on the host after a minute, and its fault says more than ours would.
const TIMEOUT_MS = 65_000;
const PAUSES_MS = [100, 500, 1_000];
const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|\[::1\])$/;
const RETRIES: Retry[] = ["unchanged", "wait", "fix"];

export class Api {
  readonly #url: string;
  readonly #token?: string;
  readonly #fetch: Fetch;

  constructor(url: string, token?: string, send: Fetch = (...request) => fetch(...request)) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    // A token must never leave this machine in the clear.
    if (parsed?.protocol !== "https:" && !(parsed?.protocol === "http:" && LOOPBACK.test(parsed.hostname))) {
      throw invalid("the API's url must be https, or http on loopback");
    }
    // Left to fetch, a bad token would be quoted in the error.
    if (token && !/^[\x21-\x7e]+$/.test(token.trim())) throw invalid("token must be one word of printable ASCII");
    this.#url = parsed.origin + parsed.pathname.replace(/\/$/, "");
    this.#token = token?.trim();
    this.#fetch = send;
  }

  async post(route: string, body: unknown, { signal, timeoutMs = TIMEOUT_MS }: CallOptions = {}): Promise<any> {
    const timeout = AbortSignal.timeout(timeoutMs);
    const init: RequestInit = {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(this.#token && { Authorization: `Bearer ${this.#token}` }) },
      body: JSON.stringify(body),
      redirect: "error",
      credentials: "omit",
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    };
    let response: Response;
    let text: string;
    try {
      response = await this.#fetch(`${this.#url}/v1/${route}`, init);
      text = await response.text();
    } catch (error) {
      signal?.throwIfAborted();
      const cause = messageOf((error as Error).cause ?? error);
      throw new Fault("unavailable", `cannot reach the API at ${this.#url}: ${cause}`, "wait");
    }
    if (!response.ok) throw faultOf(response.status, text);
    return parsing(`the answer to ${route}`, () => JSON.parse(text));
  }

  async call<Method extends DescMethod>(
    method: Method,
    request: MessageInitShape<Method["input"]>,
    options?: CallOptions,
  ): Promise<MessageShape<Method["output"]>> {
    const route = method.parent === WitnessService ? `witness/${method.name}` : method.name;
    const body = toJson(method.input, create(method.input, request), { useProtoFieldName: true });
    const answer = await this.post(route, body, options);
    const output: Method["output"] = method.output;
    return parsing(`the answer to ${route}`, () => fromJson(output, answer, { ignoreUnknownFields: true }));
  }

  /** For calls that commit. Sending one again is safe: it gets the stored answer, if there is one. */
  async callUntilKnown<Method extends DescMethod>(method: Method, request: MessageInitShape<Method["input"]>) {
    let mayBeCommitted = false;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.call(method, request);
      } catch (error) {
        if (!isPassing(error)) throw error;
        mayBeCommitted ||= error.code !== "overloaded";
        if (attempt < PAUSES_MS.length) await pause(PAUSES_MS[attempt]);
        else if (!mayBeCommitted) throw error;
        else throw new Fault("recovery_required", `retry unchanged to learn the answer: ${error.detail}`, "unchanged");
      }
    }
  }
}

/** Whether the same request may well succeed soon. */
export function isPassing(error: unknown): error is Fault {
  return error instanceof Fault && (error.retry === "unchanged" || ["unavailable", "overloaded"].includes(error.code));
}

export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
}

function faultOf(status: number, text: string): Fault {
  try {
    const { code, message, retry, retry_after_ms } = JSON.parse(text).error;
    if (typeof code === "string" && RETRIES.includes(retry)) {
      return new Fault(code, String(message), retry, Number(retry_after_ms) || 0);
    }
  } catch {
    // Not the API's own answer, but that of something in front of it.
  }
  const detail = `the API's address answered HTTP ${status}`;
  if (status === 429) return new Fault("overloaded", detail, "wait");
  return status >= 500 ? new Fault("unavailable", detail, "wait") : invalid(detail);
}
