// The calls that a wallet provider makes, each with the checks that keep the host honest.
import { randomBytes } from "node:crypto";
import { type Address, type LocalAccount, toHex } from "viem";
import { compile, type Draft } from "./artifact.js";
import * as formats from "./formats.js";
import { type AccountName, bytes, verify } from "./formats.js";
import type { ActivatePaktResponse__Output } from "./generated/pakt/v1/ActivatePaktResponse.js";
import type { CreateAccountResponse__Output } from "./generated/pakt/v1/CreateAccountResponse.js";
import type { Decision__Output } from "./generated/pakt/v1/Decision.js";
import type { GetActivationTokenResponse__Output } from "./generated/pakt/v1/GetActivationTokenResponse.js";
import type { GetAttestationResponse__Output } from "./generated/pakt/v1/GetAttestationResponse.js";
import type { GetExecutionContextResponse__Output } from "./generated/pakt/v1/GetExecutionContextResponse.js";
import type { Intent } from "./generated/pakt/v1/Intent.js";
import type { ProposeExecutionResponse__Output } from "./generated/pakt/v1/ProposeExecutionResponse.js";
import { limitsText } from "./limits.js";
import { v1 } from "./schema.js";
import type { Host } from "./transport.js";

/** From a profile that `pakt attest` has accepted. This client checks no quote itself. */
export type Pins = { deployment_id: string; environment: string };
export type Account = { name: AccountName; id: Buffer; keyAddress: Address };
type Signer = Pick<LocalAccount, "signTypedData">;

const DEADLINE_MS = 60_000;

export class Pakt {
  private constructor(
    private readonly host: Host,
    private readonly deploymentId: Buffer,
    private readonly deploymentKey: Buffer,
    private readonly environment: string,
    private readonly takesTokens: boolean,
  ) {}

  /** The pinned id is a hash of the deployment's key and configuration, so it vouches for both. */
  static async connect(host: Host, pins: Pins): Promise<Pakt> {
    const { attestation } = await host.call<GetAttestationResponse__Output>((service, ...rest) =>
      service.GetAttestation({ challenge: randomBytes(32) }, ...rest),
    );
    const deployment = attestation?.deployment;
    const id = bytes(pins.deployment_id);
    verify(deployment && formats.deploymentId(deployment).equals(id), "the host serves another deployment");
    const { environment } = v1.DeploymentConfig.deserialize(deployment.config);
    verify(environment === pins.environment, `the deployment is ${environment}, not ${pins.environment}`);
    return new Pakt(host, id, deployment.publicKey, environment, attestation.rulesVersion > 1);
  }

  /** A delegated account. Its address comes from the signed statement, never from the host's copy. */
  async createAccount(owner: Address, label: string): Promise<Account> {
    const name: AccountName = { owner: bytes(owner), label, kind: "ACCOUNT_KIND_DELEGATED" };
    const { keyStatement } = await this.host.call<CreateAccountResponse__Output>((service, ...rest) =>
      service.CreateAccount({ account: name }, ...rest),
    );
    verify(keyStatement, "there is no key statement");
    formats.verifyStatement(this.deploymentKey, "key-statement", keyStatement.payload, keyStatement.signature);
    const { deploymentId, account, keyAddress } = v1.KeyStatement.deserialize(keyStatement.payload);
    verify(
      deploymentId.equals(this.deploymentId) &&
        account?.owner.equals(name.owner) &&
        account.label === label &&
        account.kind === name.kind,
      "the key statement is for another account",
    );
    return { name, id: formats.accountId(this.deploymentId, name), keyAddress: toHex(keyAddress) };
  }

  async activate(account: Account, draft: Draft, proposer: Address, owner: Signer) {
    if (!this.takesTokens) throw new Error("this enclave is too old to activate on: its provider must upgrade it");
    const { canonicalSsz, root } = compile(draft);
    const limits = limitsText(draft, proposer);
    const { token } = await this.host.call<GetActivationTokenResponse__Output>((service, ...rest) =>
      service.GetActivationToken({ account: account.name }, ...rest),
    );
    const signedAtMs = Date.now();
    const { typedData, requestHash } = formats.activationRequest({
      limits,
      paktRoot: toHex(root),
      account: toHex(account.id),
      key: account.keyAddress,
      proposer,
      deployment: toHex(this.deploymentId),
      environment: this.environment,
      signedAtMs: BigInt(signedAtMs),
      token: toHex(token),
    });
    const activation = {
      account: account.name,
      canonicalSsz,
      paktRoot: root,
      keyAddress: bytes(account.keyAddress),
      proposer: bytes(proposer),
      signedAtMs,
      limits,
      token,
      ownerSignature: bytes(await owner.signTypedData(typedData)),
    };
    const { decision } = await this.host.call<ActivatePaktResponse__Output>((service, ...rest) =>
      service.ActivatePakt({ activation }, ...rest),
    );
    return { root, ...this.open(decision, requestHash) };
  }

  /** Advisory and unsigned: the mark, and the prices that the Pakt allows. */
  async market(account: Account, asset: number) {
    const { context } = await this.host.call<GetExecutionContextResponse__Output>((service, ...rest) =>
      service.GetExecutionContext({ accountId: account.id, selection: { assets: [asset], marksOnly: true } }, ...rest),
    );
    verify(context?.markets[0]?.asset === asset, "the context is for another market");
    return context.markets[0];
  }

  /** Submits nothing. The same root and intent always get the same answer. */
  async propose(account: Account, paktRoot: Uint8Array, intent: Intent, proposer: Signer) {
    const unsigned = {
      accountId: account.id,
      paktRoot,
      intent: v1.Intent.serialize(intent),
      deadlineMs: Date.now() + DEADLINE_MS,
    };
    const { typedData, requestHash } = formats.proposalRequest(this.deploymentId, unsigned);
    const proposal = { ...unsigned, proposerSignature: bytes(await proposer.signTypedData(typedData)) };
    const { decision } = await this.host.call<ProposeExecutionResponse__Output>((service, ...rest) =>
      service.ProposeExecution({ proposal }, ...rest),
    );
    return this.open(decision, requestHash);
  }

  private open(decision: Decision__Output | null, requestHash: Buffer) {
    verify(decision?.receipt, "there is no receipt");
    const { receipt, id } = formats.openReceipt(this.deploymentKey, decision.receipt);
    verify(receipt.requestHash.equals(requestHash) && receipt.outcome, "the receipt answers another request");
    return { receiptId: id, outcome: receipt.outcome };
  }
}
