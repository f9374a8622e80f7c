import { create } from "@bufbuild/protobuf";
import { type Address, type Hex, hexToBytes, toHex } from "viem";
import {
  type DraftRequest,
  type PreparedActivation,
  prepareActivation,
  type Review,
  reviewDraft,
} from "./activation.js";
import { equal, fromHex } from "./bytes.js";
import { type Context, readContext, readHead, type Selection } from "./context.js";
import { type Disabled, disableWith } from "./disable.js";
import { invalid, verify } from "./faults.js";
import { KeyStatementSchema } from "./generated/pakt/v1/deployment_pb.js";
import { PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import { ProposalSchema } from "./generated/pakt/v1/proposal_pb.js";
import { SignedReceiptSchema, Status } from "./generated/pakt/v1/receipt_pb.js";
import { actionIntent, type Intent, type Leg, orderIntent, type Timing } from "./intents.js";
import { type Decision, type Link, type Verdict, verdictOf } from "./link.js";
import { type AccountName, accountId, accountMessage, accountName, addressOf } from "./names.js";
import { decode, openStatement } from "./statements.js";
import { proposalData, proposalHash, type Signer, sign } from "./typed-data.js";

const DEADLINE_MS = 60_000;

/** Get one from `Connection.account`. */
export class Account {
  readonly name: Required<AccountName>;
  readonly id: Hex;
  readonly #link: Link;
  readonly #id: Uint8Array;
  #keyAddress?: Address;

  constructor(link: Link, name: AccountName) {
    this.name = accountName(accountMessage(name));
    this.#link = link;
    this.#id = accountId(link.enclave.deploymentId, name);
    this.id = toHex(this.#id);
  }

  /** The address to approve at the venue, from the enclave's signed statement. It follows from the account's name. */
  async keyAddress(): Promise<Address> {
    if (this.#keyAddress) return this.#keyAddress;
    if (this.name.kind === "wallet") throw invalid("a wallet account starts with a key export: use `pakt onboard`");
    const { settings, enclave } = this.#link;
    const response = await settings.api.call(PaktService.method.createAccount, { account: accountMessage(this.name) });
    const statement = openStatement(KeyStatementSchema, enclave.deploymentKey, "key-statement", response.keyStatement);
    verify(
      statement.account && equal(accountId(statement.deploymentId, accountName(statement.account)), this.#id),
      "the key statement is for another account",
    );
    // Release 0.1.0's enclave states none.
    if (statement.measurement.length) await this.#link.requirePinned(statement.measurement);
    this.#keyAddress = addressOf(statement.keyAddress);
    return this.#keyAddress;
  }

  /** A Pakt with this account's keys, for its owner to read. */
  draft(request: DraftRequest): Promise<Review> {
    return reviewDraft(this.#link, this, request);
  }

  /** For a signature that is collected elsewhere. */
  prepareActivation(review: Pick<Review, "draft" | "proposer">): Promise<PreparedActivation> {
    return prepareActivation(this.#link, this, review);
  }

  async activate(review: Pick<Review, "draft" | "proposer">, owner: Signer): Promise<Decision> {
    const { typedData, submit } = await this.prepareActivation(review);
    return submit(await sign(owner, typedData, this.name.owner));
  }

  disable(owner: Signer): Promise<Disabled> {
    return disableWith(this.#link.settings, this.name, owner);
  }

  context(selection: Selection = {}): Promise<Context> {
    return readContext(this.#link, this, selection);
  }

  /** The witness's signed word, as of this call. `active` means not disabled or voided; the Pakt may have expired. */
  async head(): Promise<{ active: boolean; root: Hex; sequence: number }> {
    const { active, paktRoot, sequence } = await readHead(this.#link, this.#id);
    return { active, root: toHex(paktRoot), sequence: Number(sequence) };
  }

  /** One to ten immediate-or-cancel legs, with a new nonce. */
  order(legs: Leg[], timing: Timing = {}): Intent {
    return orderIntent(legs, timing, this.#link.settings.clock());
  }

  /** An order, cancel, modify or change of margin in Hyperliquid's own JSON, with a new nonce. */
  action(action: object, timing: Timing = {}): Intent {
    return actionIntent(action, timing, this.#link.settings.clock());
  }

  /** Submits nothing. The same root and intent always get the same answer. */
  async propose(root: Hex, intent: Intent, proposer: Signer | null): Promise<Decision> {
    const { settings, enclave } = this.#link;
    const deadlineMs = BigInt(settings.clock() + DEADLINE_MS);
    const proposal = create(ProposalSchema, { ...this.#request(root, intent), deadlineMs });
    if (proposer) {
      proposal.proposerSignature = hexToBytes(await sign(proposer, proposalData(enclave.deploymentId, proposal)));
    }
    const { decision } = await settings.api.callUntilKnown(PaktService.method.proposeExecution, { proposal });
    return this.#link.openAnswer(decision?.receipt, this.#id, proposalHash(enclave.deploymentId, proposal));
  }

  /** A dry run, and only the API's word. It carries no signature, so nobody can turn it into a real request. */
  async check(root: Hex, intent: Intent): Promise<Verdict> {
    const proposal = this.#request(root, intent);
    const { outcome } = await this.#link.settings.api.call(PaktService.method.checkExecution, { proposal });
    verify(
      outcome?.status === Status.ALLOWED_NOT_SIGNED || outcome?.status === Status.REFUSED_NOT_SIGNED,
      "the answer is not that of a dry run",
    );
    return verdictOf(outcome);
  }

  /** Newest first, from the witness's head down the chain of hashes, so none can be left out. It stops at archives. */
  async *receipts(): AsyncGenerator<Decision> {
    const head = await readHead(this.#link, this.#id);
    let sequence = head.sequence;
    let expectedHash = toHex(head.receiptHash);
    while (sequence > head.archivedThrough) {
      const selection = { accountId: this.#id, start: sequence, newestFirst: true };
      const { page } = await this.#link.settings.api.call(PaktService.method.listReceipts, { selection });
      verify(page?.records.length, `the API left out receipt ${sequence}`);
      for (const { answer } of page.records) {
        const decision = await this.#link.openDecision(decode(SignedReceiptSchema, answer), this.#id);
        verify(decision.receiptHash === expectedHash, `the API left out receipt ${sequence}`);
        expectedHash = decision.previousHash;
        sequence--;
        yield decision;
      }
    }
  }

  /** A token for this account alone, to hand to a browser or an agent. Empty from a host that asks for none. */
  async issueCredential({ readOnly = false } = {}): Promise<string> {
    const request = { account: accountMessage(this.name), readOnly };
    return (await this.#link.settings.api.call(PaktService.method.issueCredential, request)).token;
  }

  #request(root: Hex, intent: Intent) {
    if (!(intent instanceof Uint8Array)) throw invalid("make the intent with `order`, `action` or `intentFromJson`");
    return { accountId: this.#id, paktRoot: fromHex(root, "root", 32), intent };
  }
}
