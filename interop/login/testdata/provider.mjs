// Runs oidc-provider on loopback. The arguments are its address, and the public
// key, in PEM, of the clients that sign. It prints the grant of each token that it issues.
import { createPublicKey } from "node:crypto";
import Provider from "oidc-provider";

const [address, publicKey] = process.argv.slice(1);
const [host, port] = address.split(":");
const signs = {
  token_endpoint_auth_method: "private_key_jwt",
  jwks: { keys: [createPublicKey(publicKey).export({ format: "jwk" })] },
};
const noBrowser = { redirect_uris: [], response_types: [] };

const provider = new Provider(`http://${address}`, {
  clients: [
    { client_id: "mcp-server", client_secret: "mcp-server", grant_types: [], ...noBrowser },
    { client_id: "job", grant_types: ["client_credentials"], ...noBrowser, ...signs },
    { client_id: "tv", grant_types: ["urn:ietf:params:oauth:grant-type:device_code", "refresh_token"], ...noBrowser, ...signs },
  ],
  scopes: ["openid", "offline_access", "tools"],
  rotateRefreshToken: true,
  features: {
    registration: { enabled: true },
    deviceFlow: { enabled: true },
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ scope: "tools", audience, accessTokenFormat: "opaque" }),
    },
  },
});
provider.on("grant.success", (ctx) => console.log("granted", ctx.oidc.params.grant_type));
provider.on("grant.error", (_, error) => console.log("refused", error.error_detail ?? error.error_description));
provider.listen(Number(port), host);
