#!/usr/bin/env node
// @ts-check
// Verifies a kernelseal certificate by the steps of docs/certificates.md, with nothing but Node.
// It shares no code with kernelseal, and so tests that page. Usage: verify-certificate.mjs FILE
import { createHash, createPublicKey, verify } from "node:crypto";
import { readFileSync } from "node:fs";

/**
 * RFC 8785. JavaScript already writes numbers and strings that way, and sorts by UTF-16 code unit.
 * @param {any} value
 * @returns {string}
 */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join(",")}}`;
}

/**
 * JSON.parse keeps only the last of two equal keys, so the text then names more keys than the value has.
 * @param {string} text
 * @returns {number}
 */
function countKeys(text) {
  return [...text.matchAll(/"(?:[^"\\]|\\.)*"(\s*:)?/g)].filter((match) => match[1]).length;
}

/**
 * @param {string} text
 * @returns {string | undefined} what is wrong with it
 */
function fault(text) {
  const whole = JSON.parse(text);
  if (countKeys(text) !== countKeys(JSON.stringify(whole))) return "it has a duplicate key";
  const { signature, ...signed } = whole;
  if (signed.schema !== "kernelseal.certificate/1") return "its schema is unknown";
  if (Object.keys(signature).sort().join() !== "alg,key_id,public_key,value") return "its signature has other keys";
  const raw = Buffer.from(signature.public_key, "base64");
  if (signature.alg !== "Ed25519") return "it is not Ed25519";
  if (createHash("sha256").update(raw).digest("hex").slice(0, 16) !== signature.key_id) return "its key_id is wrong";
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x: raw.toString("base64url") } });
  const matches = verify(null, Buffer.from(canonical(signed)), key, Buffer.from(signature.value, "base64"));
  return matches ? undefined : "its signature does not match";
}

const text = readFileSync(process.argv[2], "utf8").replace(/^\uFEFF/, "");
const wrong = fault(text);
console.log(wrong ? `altered: ${wrong}` : `intact, signed with key ${JSON.parse(text).signature.key_id}`);
process.exitCode = wrong ? 1 : 0;
