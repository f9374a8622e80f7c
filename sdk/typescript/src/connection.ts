import { type Address, type Hex, toHex } from "viem";
import { Account } from "./account.js";
import type { Asset } from "./artifact/fields.js";
import { type Draft, networkOf } from "./artifact/ssz.js";
import type { Enclave } from "./attestation/enclave.js";
import { verify } from "./faults.js";
import { type FeedOptions, type FeedPage, followDecisions } from "./feed.js";
import { AccountState } from "./generated/pakt/v1/fleet_pb.js";
import { PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import { Link } from "./link.js";
import { type AccountName, accountName, addressOf } from "./names.js";
import { type Options, settingsOf } from "./settings.js";

/** Only the API's word. `Account.context` proves what is in force. */
export type ListedAccount = {
  account: Account;
  state: "ACTIVE" | "EXPIRED" | "DISABLED" | "VOIDED";
  root: Hex;
  keyAddress: Address;
  /** Infinity if the Pakt never ends. */
  expiresMs: number;
  sequence: number;
};

/** Only the API's word, names included. */
export type Market = {
  asset: number;
  name: string;
  dex: string;
  size_decimals: number;
  max_leverage: number;
  supported: boolean;
  unsupported: string | null;
  /** As a draft names it. */
  asset_ref: Asset | null;
};

/** Verifies the enclave against the pins, or throws. */
export async function connect(options: Options): Promise<Connection> {
  return new Connection(await Link.open(settingsOf(options)));
}

export class Connection {
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
  }

  get enclave(): Enclave {
    return this.#link.enclave;
  }

  /** Verifies the enclave again. A long-lived connection learns of an upgrade or an outdated platform this way. */
  attest(): Promise<void> {
    return this.#link.attest();
  }

  account(name: AccountName): Account {
    return new Account(this.#link, name);
  }

  /** Those that a delegated account can activate. */
  async templates(): Promise<{ name: string; summary: string }[]> {
    const { api } = this.#link.settings;
    const templates: { name: string; summary: string; draft: Draft }[] = (await api.post("ListTemplates", {}))
      .templates;
    return templates
      .filter(({ draft }) => networkOf(draft) !== "ethereum_mainnet")
      .map(({ name, summary }) => ({ name, summary }));
  }

  /** `query` is part of a name, such as "BTC" or "xyz:". */
  async *markets(query = ""): AsyncGenerator<Market> {
    let cursor = 0;
    do {
      const page = await this.#link.settings.api.post("ListMarkets", { query, cursor });
      yield* page.markets;
      cursor = page.next_cursor;
    } while (cursor);
  }

  /** Every account that the token covers and that was ever activated, fetched a page at a time. */
  async *accounts(): AsyncGenerator<ListedAccount> {
    let cursor = "";
    do {
      const page = await this.#link.settings.api.call(PaktService.method.listAccounts, { cursor });
      for (const listed of page.accounts) {
        verify(listed.account, "a listed account has no name");
        yield {
          account: this.account(accountName(listed.account)),
          state: AccountState[listed.state] as ListedAccount["state"],
          root: toHex(listed.paktRoot),
          keyAddress: addressOf(listed.keyAddress),
          expiresMs: Number(listed.expiresMs) || Infinity,
          sequence: Number(listed.sequence),
        };
      }
      cursor = page.nextCursor;
    } while (cursor);
  }

  /** Follows the decisions of every account that the token covers, for ever, and waits out outages. */
  decisions(options: FeedOptions = {}): AsyncGenerator<FeedPage> {
    return followDecisions(this.#link, options);
  }
}
