// Runs the module built from src/lib.rs, and gives it random bytes and a way to print.
//
//     node host.mjs MODULE

import assert from "node:assert";
import { randomFillSync } from "node:crypto";
import { readFileSync } from "node:fs";

const bytesAt = (start, len) => new Uint8Array(instance.exports.memory.buffer, start, len);
const host = {
  fill_random: (start, len) => void randomFillSync(bytesAt(start, len)),
  print_error: (start, len) => console.error(new TextDecoder().decode(bytesAt(start, len))),
};
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { host });

const providers = instance.exports.run();
assert(providers > 0);
console.log(`${providers} providers wrote and read a value on wasm32`);
