import { compare, fromHex } from "./bytes.js";
import { invalid } from "./faults.js";

/**
 * Which enclave to trust. Get these from somewhere other than the API.
 * The names are those of a profile, so a profile's JSON can be passed as it is.
 */
export type Pins = {
  environment?: "sgx" | "simulated";
  mrenclave: string[];
  witness_key: string;
  attestor_key: string;
  state_source_id?: number | string;
  /** Absent when the deployment must have none. */
  governance?: { keys: string[]; threshold: number; delay_secs: number } | null;
  deployment_id?: string | null;
  simulated_root?: string | null;
  allow_tcb?: string[];
  pccs_url?: string | null;
};

export type ParsedPins = ReturnType<typeof parsePins>;

export function parsePins(pins: Pins) {
  const { environment = "sgx", governance } = pins;
  if (environment !== "sgx" && environment !== "simulated") throw invalid("environment must be sgx or simulated");
  if ((environment === "simulated") !== Boolean(pins.simulated_root)) {
    throw invalid('simulated_root goes with "environment": "simulated", and only with it');
  }
  if (!Array.isArray(pins.mrenclave) || !pins.mrenclave.length) throw invalid("mrenclave must list a measurement");
  const allowedTcb = pins.allow_tcb ?? ["UpToDate", "SWHardeningNeeded"];
  if (!Array.isArray(allowedTcb) || allowedTcb.includes("Revoked")) {
    throw invalid("allow_tcb must be a list of statuses, without Revoked");
  }
  return {
    environment,
    measurements: pins.mrenclave.map((each) => fromHex(each, "mrenclave", 32)),
    witnessKey: fromHex(pins.witness_key, "witness_key", 33),
    attestorKey: fromHex(pins.attestor_key, "attestor_key", 33),
    stateSourceId: BigInt(pins.state_source_id ?? 1),
    governance: {
      keys: (governance?.keys ?? []).map((key) => fromHex(key, "governance.keys", 20)).sort(compare),
      threshold: governance?.threshold ?? 0,
      delaySecs: BigInt(governance?.delay_secs ?? 0),
    },
    deploymentId: pins.deployment_id ? fromHex(pins.deployment_id, "deployment_id", 32) : undefined,
    simulatedRoot: pins.simulated_root ? fromHex(pins.simulated_root, "simulated_root") : undefined,
    allowedTcb,
    pccsUrl: pins.pccs_url ?? undefined,
  };
}
