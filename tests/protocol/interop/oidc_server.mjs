// An OpenID provider on loopback that gives JWTs to machine clients. Each start has a new signing key.
//
//     node oidc_server.mjs PORT KEY_ID

import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const [port, kid] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const scopes = ["agent:read", "agent:execute", "agent:write"];
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  jwks: { keys: [{ ...key, kid }] },
  scopes,
  clients: ["builder", "outsider"].map((name) => ({
    client_id: name,
    client_secret: `secret-of-${name}`,
    grant_types: ["client_credentials"],
    redirect_uris: [],
    response_types: [],
  })),
  ttl: { ClientCredentials: 3600 },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      defaultResource: () => "urn:audience:hopgate",
      getResourceServerInfo: (_context, resource) => ({
        audience: resource.split(":").at(-1),
        scope: scopes.join(" "),
        accessTokenFormat: "jwt",
      }),
    },
  },
});
provider.listen(port, "127.0.0.1", () => console.log(issuer));
