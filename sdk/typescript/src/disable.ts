// The owner's kill switch. It needs no host, quote or credential: the witness signs the answer.
import { create } from "@bufbuild/protobuf";
import type { Hex } from "viem";
import { equal, newChallenge } from "./bytes.js";
import { Fault, invalid, verify } from "./faults.js";
import type { Signed } from "./generated/pakt/v1/common_pb.js";
import { type Disable, DisableAcknowledgementSchema, DisableSchema } from "./generated/pakt/v1/consent_pb.js";
import { PaktService } from "./generated/pakt/v1/pakt_service_pb.js";
import { WitnessService } from "./generated/pakt/v1/witness_service_pb.js";
import { type AccountName, accountId, accountMessage } from "./names.js";
import { type Options, type Settings, settingsOf } from "./settings.js";
import { openStatement } from "./statements.js";
import { disableData, ownerSignature, type Signer, sign, type TypedData } from "./typed-data.js";

/** The witness's signed word that the account signs nothing more. */
export type Disabled = {
  notice: string;
  /** When the last signature already released expires: Infinity if one never does. */
  signaturesLiveUntilMs: number;
  /** False if the storage failed. The disable holds, but this client cannot help to notice a rollback of it. */
  markKept: boolean;
};
export type PreparedDisable = { typedData: TypedData; submit(signature: Hex): Promise<Disabled> };

const NEVER = 2n ** 64n - 1n;

export async function disable(options: Options, name: AccountName, owner: Signer): Promise<Disabled> {
  return disableWith(settingsOf(options), name, owner);
}

/** For a signature that is collected elsewhere. */
export function prepareDisable(options: Options, name: AccountName): PreparedDisable {
  return prepare(settingsOf(options), name);
}

export async function disableWith(settings: Settings, name: AccountName, owner: Signer): Promise<Disabled> {
  const { typedData, submit } = prepare(settings, name);
  return submit(await sign(owner, typedData, name.owner));
}

function prepare(settings: Settings, name: AccountName): PreparedDisable {
  const { deploymentId, environment } = settings.pins;
  if (!deploymentId) throw invalid("the pins have no deployment_id, which a disable must name");
  const id = accountId(deploymentId, name);
  const unsigned = { deploymentId, account: accountMessage(name), signedAtMs: BigInt(settings.clock()) };
  const typedData = disableData({ deploymentId, environment, accountId: id }, unsigned.signedAtMs);
  const submit = async (signature: Hex): Promise<Disabled> => {
    const signed = { ...unsigned, ownerSignature: await ownerSignature(name.owner, typedData, signature) };
    const answer = await acknowledgementOf(settings, create(DisableSchema, signed), id);
    if (answer.laterActivationInForce) throw invalid(answer.notice);
    const markKept = await settings.marks.keep(answer.marks);
    // The host renews its own marks every second. Any call that reaches the witness makes it do so now.
    const reminder = { challenge: newChallenge() };
    await settings.api.call(PaktService.method.getAttestation, reminder, { timeoutMs: 1_000 }).catch(() => {});
    const liveUntil = answer.signaturesLiveUntilMs;
    return {
      notice: answer.notice,
      signaturesLiveUntilMs: liveUntil === NEVER ? Infinity : Number(liveUntil),
      markKept,
    };
  };
  return { typedData, submit };
}

/** Straight from the witness, and through the host only if that fails. */
async function acknowledgementOf({ api, witnessApi, pins }: Settings, disable: Disable, id: Uint8Array) {
  const open = ({ acknowledgement }: { acknowledgement?: Signed }) => {
    const answer = openStatement(DisableAcknowledgementSchema, pins.witnessKey, "disabled", acknowledgement);
    verify(
      equal(answer.deploymentId, disable.deploymentId) &&
        equal(answer.accountId, id) &&
        answer.signedAtMs === disable.signedAtMs,
      "the acknowledgement answers another request",
    );
    return answer;
  };
  try {
    return open(await witnessApi.call(WitnessService.method.disableAccount, { disable }, { timeoutMs: 10_000 }));
  } catch (first) {
    try {
      return open(await api.call(PaktService.method.disablePakt, { disable }, { timeoutMs: 15_000 }));
    } catch (second) {
      if (!(first instanceof Fault && second instanceof Fault)) throw second;
      throw new Fault(first.code, `not disabled: ${first.detail}; through the host: ${second.detail}`, first.retry);
    }
  }
}
