// Holds each line of stdin to a JSON Schema, with a validator that shares no code with its generator.
//
// Usage: validate.mjs SCHEMA

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { Ajv2020 } from "ajv/dist/2020.js";

const ajv = new Ajv2020({ validateFormats: false, allowUnionTypes: true });
const isValid = ajv.compile(JSON.parse(readFileSync(process.argv[2], "utf8")));
for (const line of readFileSync(0, "utf8").trimEnd().split("\n")) {
  assert(isValid(JSON.parse(line)), `${ajv.errorsText(isValid.errors)} in ${line}`);
}
