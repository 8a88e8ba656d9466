package evidence

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

// An ecdsaKey is the library's signer, which hashes by the size of the curve, with the key that it keeps to itself.
type ecdsaKey struct {
	dsse.SignerVerifier
	private *ecdsa.PrivateKey
}

// withPrivateHalf takes a signer, and the private ECDSA key in SEC 1 or PKCS #8 from which it was loaded.
func withPrivateHalf(key dsse.SignerVerifier, block *pem.Block) (ecdsaKey, error) {
	if private, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
		return ecdsaKey{key, private}, nil
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	private, _ := parsed.(*ecdsa.PrivateKey)
	return ecdsaKey{key, private}, err
}

// signersOf returns a signer for each signature of an envelope. By default cosign hashes with SHA-256 on every
// curve, so a larger key signs a second time in that way. gpufleet verifies only the first, stronger signature.
func signersOf(key dsse.Signer) []dsse.Signer {
	if k, isECDSA := key.(ecdsaKey); isECDSA && k.private.Curve != elliptic.P256() {
		return []dsse.Signer{key, sha256Signer{k}}
	}
	return []dsse.Signer{key}
}

type sha256Signer struct{ ecdsaKey }

func (s sha256Signer) Sign(_ context.Context, data []byte) ([]byte, error) {
	digest := sha256.Sum256(data)
	return ecdsa.SignASN1(rand.Reader, s.private, digest[:])
}
