// Runs the oidc-provider package, with one client whose access tokens are JWTs for toolhop.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const { default: Provider } = await import(pathToFileURL(process.argv[2]));
const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;

function withNewKey() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const client = { client_id: "robot", client_secret: "robot-secret", redirect_uris: [] };
  return new Provider(issuer, {
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    clients: [{ ...client, grant_types: ["client_credentials"], response_types: [] }],
    extraTokenClaims: () => ({ groups: ["hr"] }),
    features: {
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
      },
    },
  }).callback();
}

let handle = withNewKey();
server.on("request", (request, response) => {
  if (request.url !== "/rotate") return handle(request, response);
  handle = withNewKey();
  response.end();
});
console.log(`issuer ${issuer}`);
