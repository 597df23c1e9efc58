// npm's oidc-provider on a loopback port. Its clients and people are read from a JSON file at each use.
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const [library, file] = process.argv.slice(2);
const { default: Provider } = await import(`${library}/lib/index.js`);
const { default: MemoryAdapter } = await import(`${library}/lib/adapters/memory_adapter.js`);
const directory = () => JSON.parse(readFileSync(file, "utf8"));
const [own, other] = [0, 1].map(() => generateKeyPairSync("rsa", { modulusLength: 2048 }));
const jwk = (key) => ({ ...key.export({ format: "jwk" }), kid: "one" });
const FORM = `<!doctype html><title>Provider</title><form method=post><label>Name <input name=name></label>
<button>Continue</button><button name=cancel value=yes>Cancel</button></form>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// To a browser, localhost and the console's 127.0.0.1 are different sites, as a provider and a console are.
const issuer = `http://localhost:${server.address().port}`;
const provider = new Provider(issuer, {
  adapter: (kind) => (kind === "Client" ? { find: async (id) => directory().clients[id] } : new MemoryAdapter(kind)),
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...directory().people[sub] }) }),
  claims: { email: ["email", "email_verified"], profile: ["groups", "org", "preferred_username", "realm_access"] },
  jwks: { keys: [jwk(own.privateKey)] },
  cookies: { keys: ["made-up"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => (context.body = error),
});

// With `id_token`, those claims are changed, or left out if they are null, and the token is signed again.
provider.use(async (context, next) => {
  await next();
  if (!context.body?.id_token || !directory().id_token) return;
  const [header, payload] = context.body.id_token.split(".");
  const claims = { ...JSON.parse(Buffer.from(payload, "base64url")), ...directory().id_token };
  const signed = `${header}.${Buffer.from(JSON.stringify(claims, (_, value) => value ?? undefined)).toString("base64url")}`;
  context.body.id_token = `${signed}.${sign("sha256", Buffer.from(signed), own.privateKey).toString("base64url")}`;
});
const answer = provider.callback();

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(FORM);
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("name");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

server.on("request", (request, response) => {
  if (request.url.startsWith("/interaction/")) return signIn(request, response);
  if (request.url === "/jwks" && directory().wrong_key) return response.end(JSON.stringify({ keys: [jwk(other.publicKey)] }));
  return answer(request, response);
});
process.stdout.write(`${issuer}\n`);
process.stdin.on("end", () => process.exit()).resume();
