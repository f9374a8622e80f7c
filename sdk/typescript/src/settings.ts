import { defaultStorage } from "#default-storage";
import { Api, type Fetch } from "./api.js";
import type { CollateralSource } from "./attestation/enclave.js";
import { fetchCollateral } from "./attestation/pccs.js";
import { invalid } from "./faults.js";
import { KeptMarks, type MarkStorage } from "./marks.js";
import { type Pins, parsePins } from "./pins.js";

export type Options = {
  /** Of `pakt api`: https, or http on loopback. */
  url: string;
  pins: Pins;
  /** The host's bearer token. It is sent to `url` alone. */
  token?: string;
  /** An API that the witness's operator runs, for disables and marks. By default, `url`. */
  witnessUrl?: string;
  /** Keeps the marks of disables. By default, `localStorage` in a browser and a file in Node. */
  storage?: MarkStorage;
  /** Gives a real quote's collateral, in place of the pins' `pccs_url`. It need not be trusted. */
  collateral?: CollateralSource;
  fetch?: Fetch;
  /** Unix milliseconds. */
  clock?: () => number;
};

export type Settings = ReturnType<typeof settingsOf>;

export function settingsOf(options: Options) {
  const pins = parsePins(options.pins);
  const fromPccs: CollateralSource = (quote) => {
    if (!pins.pccsUrl) throw invalid("an SGX quote needs collateral: set pccs_url in the pins, or give `collateral`");
    return fetchCollateral(pins.pccsUrl, quote, options.fetch);
  };
  return {
    pins,
    api: new Api(options.url, options.token, options.fetch),
    witnessApi: new Api(options.witnessUrl ?? options.url, undefined, options.fetch),
    marks: new KeptMarks(options.storage ?? defaultStorage, pins.witnessKey),
    collateral: options.collateral ?? fromPccs,
    clock: options.clock ?? Date.now,
  };
}
