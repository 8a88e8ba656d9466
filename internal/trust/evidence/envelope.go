package evidence

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	strictcase "k8s.io/apimachinery/pkg/util/json"

	"gpufleet.dev/gpufleet/internal/text/input"
)

const payloadType = "application/vnd.in-toto+json"

// Seal returns the record in a DSSE envelope, which without a key is unsigned.
func Seal(ctx context.Context, r *Record, key dsse.Signer) ([]byte, error) {
	payload, err := r.statement()
	if err != nil {
		return nil, fmt.Errorf("creating the statement: %w", err)
	}
	return wrap(ctx, payload, key)
}

func wrap(ctx context.Context, payload []byte, key dsse.Signer) ([]byte, error) {
	e := &dsse.Envelope{PayloadType: payloadType, Payload: base64.StdEncoding.EncodeToString(payload), Signatures: []dsse.Signature{}}
	if key != nil {
		signer, err := dsse.NewEnvelopeSigner(signersOf(key)...)
		if err == nil {
			e, err = signer.SignPayload(ctx, payloadType, payload)
		}
		if err != nil {
			return nil, fmt.Errorf("signing the statement: %w", err)
		}
	}
	text, err := json.Marshal(e)
	return append(text, '\n'), err
}

// IsEvidence reports whether text is an envelope that contains a Record, whoever signed it.
func IsEvidence(text []byte) bool {
	e, err := readEnvelope(text)
	if err == nil {
		_, err = recordIn(e)
	}
	return err == nil
}

// readEnvelope matches keys case-sensitively, so that it sees the same payload as other programs do.
func readEnvelope(text []byte) (*dsse.Envelope, error) {
	var e dsse.Envelope
	if err := strictcase.Unmarshal(text, &e); err != nil {
		return nil, fmt.Errorf("this is not a DSSE envelope: %w", input.ExplainJSON(text, err))
	}
	if e.Payload == "" && e.PayloadType == "" {
		return nil, errors.New("this is not a DSSE envelope: it has no payload")
	}
	return &e, nil
}

func recordIn(e *dsse.Envelope) (*Record, error) {
	if e.PayloadType != payloadType {
		return nil, fmt.Errorf("its payload is %q, and not an in-toto statement", e.PayloadType)
	}
	payload, err := e.DecodeB64Payload()
	if err != nil {
		return nil, err
	}
	return readStatement(payload)
}

// signedBy tries each signature by itself and without its key id. Nothing signs
// that id, programs derive it in different ways, and the library would give up at
// the first signature that it cannot decode.
func signedBy(ctx context.Context, e *dsse.Envelope, key dsse.Verifier) bool {
	verifier, err := dsse.NewEnvelopeVerifier(key)
	return err == nil && slices.ContainsFunc(e.Signatures, func(s dsse.Signature) bool {
		_, err := verifier.Verify(ctx, &dsse.Envelope{PayloadType: e.PayloadType, Payload: e.Payload, Signatures: []dsse.Signature{{Sig: s.Sig}}})
		return err == nil
	})
}

// namesKey reports whether a signature claims to be by the key.
func namesKey(e *dsse.Envelope, key dsse.Verifier) bool {
	id, err := key.KeyID()
	return err == nil && slices.ContainsFunc(e.Signatures, func(s dsse.Signature) bool { return s.KeyID == id })
}
