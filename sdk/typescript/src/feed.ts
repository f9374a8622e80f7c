import { type Hex, hexToBytes } from "viem";
import { isPassing, pause } from "./api.js";
import { type Fault, verify } from "./faults.js";
import { type FeedEntry, PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import type { Decision, Link } from "./link.js";
import { type AccountName, accountId, accountName } from "./names.js";

export type FeedOptions = {
  /** Of the last page that was handled. Without one, the feed starts at the oldest decision held. */
  cursor?: string;
  /** With no cursor: start after the latest decision instead. */
  fromNow?: boolean;
  accountId?: Hex;
  /** Ends the feed. */
  signal?: AbortSignal;
  /** Told of each outage that the feed waits out. */
  onRetry?: (fault: Fault) => void;
};

export type FeedPage = {
  decisions: (Decision & { account: Required<AccountName> })[];
  /** Store it once the page is handled, even an empty page. */
  cursor: string;
  caughtUp: boolean;
  /** The API says that the witness's store was restored: earlier decisions may be gone, and every Pakt is void. */
  restored: boolean;
};

const WAIT_MS = 20_000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 10_000;
// Keeps memory flat, however large the fleet.
const MAX_CHAINS = 10_000;

export async function* followDecisions(link: Link, options: FeedOptions): AsyncGenerator<FeedPage> {
  const { signal, fromNow, onRetry } = options;
  const only = options.accountId && hexToBytes(options.accountId);
  const chains = new Chains();
  let { cursor } = options;
  // The first page does not wait, so that the caller learns at once where the feed stands.
  let waitMs = 0;
  let pauseMs = FIRST_PAUSE_MS;
  while (!signal?.aborted) {
    let page;
    const decisions = [];
    try {
      const request = { cursor, waitMs, accountId: only, fromNow: fromNow && !cursor };
      page = await link.settings.api.call(PaktService.method.listDecisions, request, { signal });
      for (const entry of page.entries) decisions.push(await openEntry(link, entry, options.accountId));
    } catch (error) {
      if (signal?.aborted) return;
      if (!isPassing(error)) throw error;
      onRetry?.(error);
      await pause(Math.min(Math.max(pauseMs, error.retryAfterMs), LONGEST_PAUSE_MS), signal);
      pauseMs *= 2;
      continue;
    }
    verify(page.nextCursor, "the feed's page has no cursor");
    if (page.restored) chains.forget();
    for (const decision of decisions) chains.extend(decision);
    cursor = page.nextCursor;
    waitMs = WAIT_MS;
    pauseMs = FIRST_PAUSE_MS;
    yield { decisions, cursor, caughtUp: page.caughtUp, restored: page.restored };
  }
}

async function openEntry(link: Link, entry: FeedEntry, only?: Hex) {
  verify(entry.account, "a feed entry names no account");
  const account = accountName(entry.account);
  const decision = await link.openDecision(entry.decision?.receipt, accountId(link.enclave.deploymentId, account));
  verify(!only || decision.accountId === only.toLowerCase(), "the feed holds another account's decision");
  return { ...decision, account };
}

/** The last receipt of each account lately seen, to notice one that is left out, repeated or out of order. */
class Chains {
  readonly #lastHashes = new Map<Hex, Hex>();

  extend({ accountId, receiptId, receiptHash, previousHash }: Decision): void {
    const lastHash = this.#lastHashes.get(accountId) ?? previousHash;
    verify(lastHash === previousHash, `receipt ${receiptId} does not follow its account's last one in the feed`);
    // A map keeps its keys in the order in which they were added, so the first is the longest unseen.
    this.#lastHashes.delete(accountId);
    this.#lastHashes.set(accountId, receiptHash);
    if (this.#lastHashes.size > MAX_CHAINS) this.#lastHashes.delete(this.#lastHashes.keys().next().value!);
  }

  forget(): void {
    this.#lastHashes.clear();
  }
}
