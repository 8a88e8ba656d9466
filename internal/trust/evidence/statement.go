package evidence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	intoto "github.com/in-toto/attestation/go/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"gpufleet.dev/gpufleet/internal/text/secret"
)

// predicatePrefix and the format make the statement's predicateType.
const predicatePrefix = "https://gpufleet.dev/acceptance/v"

// statement returns the record as an in-toto statement whose subject is the resolved fleet.
func (r *Record) statement() ([]byte, error) {
	fields, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	s := &intoto.Statement{
		Type:          intoto.StatementTypeUri,
		Subject:       []*intoto.ResourceDescriptor{{Name: r.Configuration.Cluster, Digest: map[string]string{"sha256": r.Configuration.Digest}}},
		PredicateType: fmt.Sprint(predicatePrefix, r.Format),
		Predicate:     &structpb.Struct{},
	}
	if err := errors.Join(s.Predicate.UnmarshalJSON(secret.HideJSON(fields)), s.Validate()); err != nil {
		return nil, err
	}
	text, err := protojson.Marshal(s)
	if err != nil {
		return nil, err
	}
	// protojson varies its spacing from one build to the next.
	var compact bytes.Buffer
	err = json.Compact(&compact, text)
	return compact.Bytes(), err
}

func readStatement(payload []byte) (*Record, error) {
	var s intoto.Statement
	err := protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(payload, &s)
	if err == nil {
		err = s.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("its payload is not an in-toto statement: %w", err)
	}
	if !strings.HasPrefix(s.GetPredicateType(), predicatePrefix) {
		return nil, fmt.Errorf("it attests %q, and is not evidence of gpufleet accept", s.GetPredicateType())
	}
	r, err := readPredicate(s.GetPredicate())
	if err != nil {
		return nil, err
	}
	// Other programs rely on the type and the subject, so both must agree with the predicate.
	if s.GetPredicateType() != fmt.Sprint(predicatePrefix, r.Format) {
		return nil, fmt.Errorf("it attests %q, which is not the type of format %d", s.GetPredicateType(), r.Format)
	}
	subject := s.GetSubject()[0]
	if len(s.GetSubject()) > 1 || subject.GetName() != r.Configuration.Cluster || subject.GetDigest()["sha256"] != r.Configuration.Digest {
		return nil, errors.New("its subject is not the configuration that it records")
	}
	return r, nil
}

// readPredicate looks at the format first, since a newer one may have another shape.
func readPredicate(predicate *structpb.Struct) (*Record, error) {
	switch format := predicate.GetFields()["format"].GetNumberValue(); {
	case format > Format:
		return nil, fmt.Errorf("evidence of format %v needs a newer gpufleet; this one reads format %d", format, Format)
	case format < 1:
		return nil, errors.New("its predicate states no format")
	}
	var r Record
	fields, err := predicate.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(fields, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("its predicate is malformed: %w", err)
	}
	return &r, nil
}
