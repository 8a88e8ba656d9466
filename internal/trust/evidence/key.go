package evidence

import (
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/secure-systems-lab/go-securesystemslib/signerverifier"
)

// ParsePrivateKey reads an Ed25519 or ECDSA key in PEM.
func ParsePrivateKey(text []byte) (dsse.Signer, error) {
	key, private, err := parseKey(text)
	if err == nil && !private {
		return nil, errors.New("this is a public key, and signing takes the private one")
	}
	return key, err
}

// ParsePublicKey reads an Ed25519 or ECDSA key in PEM. It refuses a private one,
// which whoever verifies should not have.
func ParsePublicKey(text []byte) (dsse.Verifier, error) {
	key, private, err := parseKey(text)
	if err == nil && private {
		return nil, errors.New("this is a private key; give the public one, which openssl pkey -pubout prints")
	}
	return key, err
}

func parseKey(text []byte) (key dsse.SignerVerifier, private bool, err error) {
	block, rest := pem.Decode(text)
	if block != nil && block.Type == "EC PARAMETERS" { // openssl ecparam writes them before the key
		block, _ = pem.Decode(rest)
	}
	switch {
	case block == nil:
		return nil, false, errors.New("there is no key in PEM here; make one with openssl genpkey -algorithm ed25519")
	case block.Type == "ENCRYPTED SIGSTORE PRIVATE KEY" || block.Type == "ENCRYPTED COSIGN PRIVATE KEY":
		return nil, false, errors.New("the key is in cosign's own format, which cosign cannot export; " +
			"make one with openssl genpkey -algorithm ed25519, and give it to cosign with cosign import-key-pair --key FILE")
	case strings.Contains(block.Type, "ENCRYPTED") || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, false, errors.New("the key is encrypted; give it decrypted, as from a pipe: --key <(openssl pkey -in FILE)")
	}
	loaded, err := signerverifier.LoadKey(pem.EncodeToMemory(block))
	if err != nil {
		return nil, false, fmt.Errorf("its PEM block %q is not an Ed25519 or ECDSA key in the form PKCS #8, SEC 1 or PKIX", block.Type)
	}
	switch loaded.KeyType {
	case signerverifier.ED25519KeyType:
		key, err = signerverifier.NewED25519SignerVerifierFromSSLibKey(loaded)
	case signerverifier.ECDSAKeyType:
		key, err = signerverifier.NewECDSASignerVerifierFromSSLibKey(loaded)
		if err == nil && loaded.KeyVal.Private != "" {
			key, err = withPrivateHalf(key, block)
		}
	default:
		err = fmt.Errorf("the key is %s, and must be Ed25519 or ECDSA", strings.ToUpper(loaded.KeyType))
	}
	return key, loaded.KeyVal.Private != "", err
}
