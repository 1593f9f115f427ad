// An OIDC provider for the tests. Its ID tokens hold only a subject, its refresh tokens work once, and using one
// twice ends the grant. It prints its address, and runs until its standard input closes.
//
// Any login and password will do. Whoever's login starts with "bare" gets no ID token in the answer to a refresh.
// GET /test/counts says what has happened so far. POST /test/groups?a,b sets the groups that everyone is in.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import process from "node:process";
import Provider from "oidc-provider";

const [clientID, clientSecret, callback] = process.argv.slice(2);
// Tokens are so short that the console always finds them due for renewal.
const TOKEN_SECONDS = 19;
const HOUR = 3600;

const counts = { refreshed: 0, refused: 0, revoked: 0 };
/** @type {string[]} */
let groups = [];

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [{
    client_id: clientID,
    client_secret: clientSecret,
    redirect_uris: [callback],
    grant_types: ["authorization_code", "refresh_token"],
  }],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  claims: { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] },
  features: { revocation: { enabled: true } },
  rotateRefreshToken: true,
  ttl: {
    IdToken: TOKEN_SECONDS, AccessToken: TOKEN_SECONDS, RefreshToken: HOUR, Grant: HOUR, Session: HOUR, Interaction: HOUR,
  },
  findAccount: (/** @type {unknown} */ _, /** @type {string} */ sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups }),
  }),
});

provider.on("grant.error", () => counts.refused++);
provider.on("grant.revoked", () => counts.revoked++);
provider.use(async (/** @type {any} */ ctx, /** @type {() => Promise<void>} */ next) => {
  if (ctx.path === "/test/groups") {
    groups = ctx.querystring.split(",");
  }
  if (ctx.path.startsWith("/test/")) {
    ctx.body = counts;
    return;
  }
  await next();
  if (ctx.oidc?.params?.grant_type === "refresh_token" && ctx.status === 200) {
    counts.refreshed++;
    if (ctx.oidc.account.accountId.startsWith("bare")) {
      delete ctx.body.id_token;
    }
  }
});

server.on("request", provider.callback());
process.stdin.on("end", () => process.exit()).resume();
process.stdout.write(`issuer ${issuer}\n`);
