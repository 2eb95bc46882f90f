// An OpenID provider for people, npm's `oidc-provider`: node provider.mjs PORT REDIRECT_URI
// It is on 127.0.0.2, which to a browser is another site than the gateway's. It gives names, groups and roles only at
// userinfo. Its sign-in page takes any name, and `login_hint` skips that page.

import { generateKeyPairSync, sign } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const issuer = `http://127.0.0.2:${port}`;
const [key, strangersKey] = [0, 1].map(() => generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey);

const manyGroups = Array.from({ length: 3000 }, (_, number) => `a-team-${number}`);
const PEOPLE = {
  bob: { groups: ["strangers"] },
  carol: { preferred_username: "<b>Carol</b> (admin) 山田", roles: ["developer"], groups: [] },
  dana: { groups: [...manyGroups, "operators"] },
};

/** People for whom the provider gives what no honest one would: changes to the ID token's claims. */
const ID_TOKENS = {
  "other-audience": { aud: "billing" },
  "other-party": { aud: ["hopgate", "billing"], azp: "billing" },
  "other-issuer": { iss: "https://elsewhere.example" },
  "other-subject": { sub: "id-of-alice" },
  "no-nonce": { nonce: undefined },
  expired: { exp: 1_000_000_000 },
  forged: {},
};

const application = (client_id, token_endpoint_auth_method) => ({
  client_id,
  token_endpoint_auth_method,
  client_secret: token_endpoint_auth_method === "none" ? undefined : "the dashboard's secret: 100%",
  redirect_uris: [redirectUri],
  id_token_signed_response_alg: "ES256",
});

const provider = new Provider(issuer, {
  jwks: { keys: [{ ...key.export({ format: "jwk" }), kid: "k1" }] },
  clients: [application("hopgate", "client_secret_basic"), application("public", "none")],
  claims: { openid: ["sub"], profile: ["preferred_username"], groups: ["groups"], roles: ["roles"] },
  cookies: { keys: ["a key for the test"] },
  pkce: { required: () => true },
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  features: { devInteractions: { enabled: false } },
  findAccount(_context, accountId) {
    const name = accountId.replace("id-of-", "");
    return { accountId, claims: () => ({ sub: accountId, preferred_username: name, groups: ["/operators"], ...PEOPLE[name] }) };
  },
});

function signed(claims, signer = key) {
  const parts = [{ alg: "ES256", kid: "k1" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  const signature = sign("sha256", Buffer.from(parts.join(".")), { key: signer, dsaEncoding: "ieee-p1363" });
  return [...parts, signature.toString("base64url")].join(".");
}

async function signIn(context) {
  const { params } = await provider.interactionDetails(context.req, context.res);
  const name = params.login_hint ?? new URLSearchParams(await text(context.req)).get("name");
  if (!name) return (context.body = '<form method="post"><input name="name" aria-label="Name"></form>');
  const accountId = `id-of-${name}`;
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result =
    name === "nobody"
      ? { error: "access_denied", error_description: "<i>not today</i>" }
      : { login: { accountId }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
}

provider.use(async (context, next) => {
  if (context.path.startsWith("/interaction/")) return signIn(context);
  await next();
  if (!context.body?.id_token) return;
  const claims = JSON.parse(Buffer.from(context.body.id_token.split(".")[1], "base64url"));
  const name = claims.sub.replace("id-of-", "");
  if (name in ID_TOKENS) {
    context.body.id_token = signed({ ...claims, ...ID_TOKENS[name] }, name === "forged" ? strangersKey : key);
  }
  // As Keycloak does, with roles in the access token alone.
  const aud = { kim: "the-gateway", lee: "billing" }[name];
  if (aud) context.body.access_token = signed({ ...claims, aud, realm_access: { roles: ["developer"] } });
});

provider.listen(port, "127.0.0.2", () => console.log(issuer));
