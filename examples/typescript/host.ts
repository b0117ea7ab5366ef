// A host in TypeScript, typed from the server's OpenAPI document. With `casstore serve` running:
//
//   export CASSTORE_URL=http://127.0.0.1:8470 CASSTORE_TOKEN=$(casstore token create --role writer)
//   curl -H "Authorization: Bearer $CASSTORE_TOKEN" $CASSTORE_URL/openapi.json > openapi.json
//   npm ci && npm run build && npm start

import { randomUUID } from "node:crypto";
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

const SESSION = "/v1/workspaces/{workspace}/sessions/{session}";
const path = { workspace: "acme", session: "builds/nightly" };

const api = createClient<paths>({
  baseUrl: process.env.CASSTORE_URL,
  headers: { authorization: `Bearer ${process.env.CASSTORE_TOKEN}` },
});

async function must<T>(call: Promise<{ data?: T; error?: components["schemas"]["Problem"] }>): Promise<T> {
  const { data, error } = await call;
  if (error) throw new Error(`${error.title}: ${error.detail}`);
  return data as T;
}

// A tool's output is too long for the model, which gets a preview and a ref instead.
const lines = Array.from({ length: 5000 }, (_, n) => `test_${n} ${n === 3141 ? "FAILED: timeout" : "passed"}`);
const output = ["DB_PASSWORD=k3Vq9xTz7LmB2wRd", ...lines].join("\n");
const offloaded = await must(
  api.POST(`${SESSION}/offload`, {
    params: { path, query: { subject: "alice", max_bytes: 1024 } },
    headers: { "content-type": "application/octet-stream" },
    body: output,
    bodySerializer: (text) => text,
  }),
);
const payload = { ...path, ref: offloaded.ref!.ref };

const hits = await must(
  api.GET(`${SESSION}/payloads/{ref}/grep`, { params: { path: payload, query: { pattern: "FAILED|PASSWORD" } } }),
);
for (const hit of hits.items) console.log(`line ${hit.line}: ${hit.text}`);

// The turn is sent twice under one key, as it would be after a lost answer.
const { revision, era } = await must(api.GET(`${SESSION}/context`, { params: { path } }));
const header = { "Idempotency-Key": randomUUID() };
const body: components["schemas"]["Turn"] = {
  messages: [
    { role: "user", content: "Did the tests pass?" },
    { role: "tool", content: payload.ref, encoding: "ref" },
  ],
  context: { content: offloaded.text },
  expected: revision,
  era,
};
await must(api.POST(`${SESSION}/turns`, { params: { path, header }, body }));
await must(api.POST(`${SESSION}/turns`, { params: { path, header }, body }));
const conversation = await must(api.GET(`${SESSION}/conversation`, { params: { path } }));
console.log("messages:", conversation.items.map((message) => message.role).join(", "));

const found = await must(api.GET("/v1/search", { params: { query: { q: "timeout" } } }));
console.log("found in:", found.items[0].session);
