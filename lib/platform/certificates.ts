import "reflect-metadata";
import { createPrivateKey, createPublicKey, generateKeyPairSync, X509Certificate, type webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";

// Whoever needs x509 takes it from here, where the polyfill that it needs has been loaded first.
export { x509 };

export const SIGNING_ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

/** A P-256 key, as PKCS#8 PEM. */
export function generatePrivateKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
}

export function keyPairOf(privateKey: string): webcrypto.CryptoKeyPair {
  return {
    privateKey: createPrivateKey(privateKey).toCryptoKey(SIGNING_ALGORITHM, false, ["sign"]),
    publicKey: createPublicKey(privateKey).toCryptoKey(SIGNING_ALGORITHM, true, ["verify"]),
  };
}

/** A PKCS#10 request, as PEM, that proves possession of the key. The issuer chooses the subject. */
export async function createCertificateRequest(privateKey: string): Promise<string> {
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    keys: keyPairOf(privateKey),
    signingAlgorithm: SIGNING_ALGORITHM,
  });
  return request.toString("pem");
}

/** SHA-256 of a certificate given as PEM or DER, as hex. */
export function fingerprintOf(certificate: string | Buffer): string {
  return new X509Certificate(certificate).fingerprint256.replaceAll(":", "").toLowerCase();
}
