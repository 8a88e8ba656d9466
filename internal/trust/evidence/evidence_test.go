package evidence

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func inPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func pairOf(key crypto.Signer) (private, public []byte) {
	return inPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))), inPEM("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(key.Public())))
}

func seeded(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

func keys(seed byte) (dsse.Signer, dsse.Verifier) {
	private, public := pairOf(seeded(seed))
	return must(ParsePrivateKey(private)), must(ParsePublicKey(public))
}

func configuration(gpu string) Configuration {
	return ConfigurationOf(must(fleet.New("lab", must(values.ParseYAML(diag.Pos{}, []byte("gpu: {"+gpu+"}"))))))
}

const (
	bothCharts = "components: {gpu-operator: {}, nvidia-dra-driver-gpu: {}}"
	onGKE      = "profile: gke, " + bothCharts
)

func record(c Configuration, results ...Status) *Record {
	r := &Record{Format: Format, Configuration: c, Checks: []Check{{Name: "nodes", Observation: Observation{Status: Passed}}}}
	for i, status := range results {
		r.Results = append(r.Results, Result{Pool: "p", Class: fmt.Sprint("c", i), Observation: Observation{Status: status}})
	}
	return r
}

func evaluate(t *testing.T, text []byte, key dsse.Verifier, policy Policy) *Report {
	t.Helper()
	report, err := Open(t.Context(), text, key)
	if err != nil {
		t.Fatal(err)
	}
	if report.Record != nil {
		report.Evaluate(policy)
	}
	return report
}

func TestIdentityIsThatOfTheFleetsClosure(t *testing.T) {
	for gpu, want := range map[string]string{
		"profile: aks, " + bothCharts: "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
		onGKE:                         "0a274af1ad1f427084153b470e31dc618a49feac8e79e67b56740145b6ce1b4e",
	} {
		if got := configuration(gpu).DescriptorIdentity; got != want {
			t.Errorf("%s has the identity %s, want %s", gpu, got, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	gke, aks := configuration(onGKE), configuration("profile: aks, "+bothCharts)
	renamed, reselected := gke, gke
	renamed.Cluster, reselected.Profile = "other", "gke=bundle-installer"
	lying := record(gke, Failed)
	lying.Outcome = AllPassed
	checked := record(gke, Passed)
	checked.Checks[0].Status = Failed
	fenced := record(gke, Passed)
	fenced.Checks = append(fenced.Checks, Check{Name: FenceCheck, Observation: Observation{Status: Passed}, Reviewed: map[string]string{"ours/1-policies.yaml": "0"}})
	for name, c := range map[string]struct {
		record *Record
		policy Policy
		want   Verdict
	}{
		"by itself":                       {record(gke, Passed), Policy{}, Valid},
		"against its fleet":               {record(gke, Passed), Policy{Compare: true, Want: &Wanted{Configuration: gke}}, Valid},
		"with the fleet's fence":          {fenced, Policy{Compare: true, Want: &Wanted{Configuration: gke, Fence: "ours"}}, Valid},
		"with another fence":              {fenced, Policy{Compare: true, Want: &Wanted{Configuration: gke, Fence: "our"}}, Incomplete},
		"without the fleet's fence":       {record(gke, Passed), Policy{Compare: true, Want: &Wanted{Configuration: gke, Fence: "ours"}}, Incomplete},
		"against another fleet":           {record(gke, Passed), Policy{Compare: true, Want: &Wanted{Configuration: aks}}, OtherConfiguration},
		"against a like cluster":          {record(gke, Passed), Policy{Compare: true, Want: &Wanted{Configuration: renamed}}, OtherConfiguration},
		"against another default profile": {record(gke, Passed), Policy{Compare: true, Want: &Wanted{Configuration: reselected}}, OtherConfiguration},
		"against a fleet without it":      {record(gke, Passed), Policy{Compare: true}, OtherConfiguration},
		"a failure of another fleet":      {record(gke, Failed), Policy{Compare: true, Want: &Wanted{Configuration: aks}}, OtherConfiguration},
		"a Job that failed":               {record(gke, Passed, Failed, NotTested), Policy{AllowUntested: true}, RecordsFailure},
		"a check that failed":             {checked, Policy{}, RecordsFailure},
		"an outcome that hides a failure": {lying, Policy{}, RecordsFailure},
		"a status that is unknown":        {record(gke, Passed, "flaky"), Policy{AllowUntested: true}, RecordsFailure},
		"a class not tested":              {record(gke, Passed, NotTested), Policy{}, Incomplete},
		"a class not tested, but allowed": {record(gke, Passed, NotTested), Policy{AllowUntested: true}, Valid},
		"no class tested, though allowed": {record(gke, NotTested), Policy{AllowUntested: true}, Incomplete},
		"no results":                      {record(gke), Policy{AllowUntested: true}, Incomplete},
	} {
		signer, key := keys(1)
		if got := evaluate(t, must(Seal(t.Context(), c.record, signer)), key, c.policy); got.Verdict != c.want || (len(got.Reasons) == 0) != (c.want == Valid) {
			t.Errorf("%s is %s for %q, want %s", name, got.Verdict, got.Reasons, c.want)
		}
	}
}

// Each case is evidence of an earlier release, whose descriptor lacked one path.
func TestOnlyGrowthWithinTheClosureMakesEvidenceHistorical(t *testing.T) {
	operatorOnly := "profile: gke, components: {gpu-operator: {}}"
	for _, c := range []struct {
		gpu, component, path string
		want                 Verdict
	}{
		{onGKE, allocpolicy.ComponentDRADriver, allocpolicy.PathDRAGPUsEnabledOverride, Historical},
		{onGKE, allocpolicy.ComponentDRADriverOCP, allocpolicy.PathDRAGPUsEnabledOverride, Valid},
		{operatorOnly, allocpolicy.ComponentDRADriver, allocpolicy.PathDRAGPUsEnabledOverride, Valid},
		{"profile: aks, " + bothCharts, allocpolicy.ComponentDRADriver, allocpolicy.PathDRAGPUsEnabled, Valid},
	} {
		today := configuration(c.gpu)
		var closure []allocpolicy.Entry
		for _, component := range today.Closure {
			paths := slices.DeleteFunc(allocpolicy.SelectorPaths(component), func(p string) bool { return component == c.component && p == c.path })
			closure = append(closure, allocpolicy.Entry{Component: component, SelectorPaths: paths})
		}
		then := today
		then.DescriptorIdentity = allocpolicy.IdentityFor(closure)
		signer, key := keys(1)
		for _, policy := range []Policy{{}, {Compare: true, Want: &Wanted{Configuration: today}}} {
			if got := evaluate(t, must(Seal(t.Context(), record(then, Passed), signer)), key, policy); got.Verdict != c.want {
				t.Errorf("%s, since %s gained %s, is %s, want %s", c.gpu, c.component, c.path, got.Verdict, c.want)
			}
		}
	}
}

func TestTheFleetShowsAClosureThatHasSinceBeenTriggered(t *testing.T) {
	today := configuration(onGKE)
	then := today
	then.Closure, then.DescriptorIdentity = nil, allocpolicy.IdentityFor(nil)
	signer, key := keys(1)
	if got := evaluate(t, must(Seal(t.Context(), record(then, Passed), signer)), key, Policy{Compare: true, Want: &Wanted{Configuration: today}}); got.Verdict != Historical {
		t.Errorf("the verdict is %s", got.Verdict)
	}
}

func TestChangesToTheEnvelope(t *testing.T) {
	signer, key := keys(1)
	otherSigner, _ := keys(2)
	good, bad := record(configuration(onGKE), Passed), record(configuration(onGKE), Failed)
	byOther := must(readEnvelope(must(Seal(t.Context(), bad, otherSigner))))
	for name, c := range map[string]struct {
		change func(*dsse.Envelope)
		want   Verdict
	}{
		"another payload":      {func(e *dsse.Envelope) { e.Payload = byOther.Payload }, Tampered},
		"a broken payload":     {func(e *dsse.Envelope) { e.Payload += "!" }, Tampered},
		"no payload":           {func(e *dsse.Envelope) { e.Payload = "" }, Tampered},
		"another payload type": {func(e *dsse.Envelope) { e.PayloadType = "text/plain" }, Tampered},
		"an empty signature":   {func(e *dsse.Envelope) { e.Signatures[0].Sig = "" }, Tampered},
		"another signer":       {func(e *dsse.Envelope) { *e = *byOther }, Tampered},
		"no signature":         {func(e *dsse.Envelope) { e.Signatures = nil }, Unsigned},
		"another key id":       {func(e *dsse.Envelope) { e.Signatures[0].KeyID = "theirs" }, Valid},
		"more signatures": {func(e *dsse.Envelope) {
			e.Signatures = slices.Concat([]dsse.Signature{{Sig: "!"}}, byOther.Signatures, e.Signatures)
		}, Valid},
	} {
		e := must(readEnvelope(must(Seal(t.Context(), good, signer))))
		c.change(e)
		if got := evaluate(t, must(json.Marshal(e)), key, Policy{}); got.Verdict != c.want || (got.Record != nil) != (c.want == Valid) {
			t.Errorf("with %s the report is %+v, want %s", name, got, c.want)
		}
	}
}

// The check is by DSSE's and in-toto's specifications, without their libraries.
func TestOtherProgramsCanReadTheEnvelope(t *testing.T) {
	signer, _ := keys(1)
	r := record(configuration(onGKE), Passed)
	var e struct {
		PayloadType string
		Payload     []byte
		Signatures  []struct{ Sig []byte }
	}
	var s struct {
		Type          string `json:"_type"`
		PredicateType string
		Subject       []struct{ Digest struct{ SHA256 string } }
	}
	if err := json.Unmarshal(must(Seal(t.Context(), r, signer)), &e); err != nil || json.Unmarshal(e.Payload, &s) != nil {
		t.Fatal(err, e)
	}
	signed := fmt.Appendf(nil, "DSSEv1 28 application/vnd.in-toto+json %d %s", len(e.Payload), e.Payload)
	if !ed25519.Verify(seeded(1).Public().(ed25519.PublicKey), signed, e.Signatures[0].Sig) {
		t.Error("the signature does not verify")
	}
	if s.Type != "https://in-toto.io/Statement/v1" || s.PredicateType != "https://gpufleet.dev/acceptance/v1" || s.Subject[0].Digest.SHA256 != r.Configuration.Digest {
		t.Errorf("the statement is %s", e.Payload)
	}
}

func TestSignedStatementsThatAreNotTodays(t *testing.T) {
	signer, key := keys(1)
	statement := string(must(record(configuration(onGKE), Passed).statement()))
	for _, c := range []struct{ old, with, refusal string }{
		{`"format":1`, `"format":1,"later":{"a":1}`, ""},
		{`"format":1`, `"format":2`, "format 2 needs a newer gpufleet"},
		{`"format":1,`, ``, "states no format"},
		{`"status":"passed"`, `"status":7`, "malformed"},
		{predicatePrefix, "https://slsa.dev/provenance/v", "is not evidence"},
		{predicatePrefix + "1", predicatePrefix + "2", "not the type of format 1"},
		{`"name":"lab"`, `"name":"other"`, "its subject"},
		{`"_type":"https://in-toto.io/Statement/v1",`, ``, "not an in-toto statement"},
	} {
		_, err := Open(t.Context(), must(wrap(t.Context(), []byte(strings.Replace(statement, c.old, c.with, 1)), signer)), key)
		if !strings.Contains(statement, c.old) || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("with %s: %v, want %q", c.with, err, c.refusal)
		}
	}
}

func TestKeys(t *testing.T) {
	r := record(configuration(onGKE), Passed)
	for _, curve := range []elliptic.Curve{elliptic.P256(), elliptic.P384(), elliptic.P521()} {
		key := must(ecdsa.GenerateKey(curve, rand.Reader))
		pkcs8, public := pairOf(key)
		sec1 := inPEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))
		for _, private := range [][]byte{pkcs8, sec1, append(inPEM("EC PARAMETERS", []byte{6}), sec1...)} {
			got := evaluate(t, must(Seal(t.Context(), r, must(ParsePrivateKey(private)))), must(ParsePublicKey(public)), Policy{})
			if diff := cmp.Diff(r, got.Record); diff != "" {
				t.Errorf("%s: %s", curve.Params().Name, diff)
			}
		}
	}
	private, public := pairOf(seeded(1))
	byRSA, _ := pairOf(must(rsa.GenerateKey(rand.Reader, 1024)))
	for refusal, text := range map[string][]byte{
		"a public key": public, "is RSA": byRSA, "no key in PEM": []byte("ssh-ed25519 AAAA"),
		"import-key-pair": inPEM("ENCRYPTED SIGSTORE PRIVATE KEY", []byte{1}),
		"encrypted":       inPEM("ENCRYPTED PRIVATE KEY", []byte{1}), `"CERTIFICATE" is not`: inPEM("CERTIFICATE", []byte{1}),
	} {
		if _, err := ParsePrivateKey(text); !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%v, want %q", err, refusal)
		}
	}
	if _, err := ParsePublicKey(private); !strings.Contains(fmt.Sprint(err), "a private key") {
		t.Errorf("a private key to verify with: %v", err)
	}
}

func TestAnyECDSAKeySignsAsCosignVerifies(t *testing.T) {
	for curve, signatures := range map[elliptic.Curve]int{elliptic.P256(): 1, elliptic.P384(): 2, elliptic.P521(): 2} {
		key := must(ecdsa.GenerateKey(curve, rand.Reader))
		private, _ := pairOf(key)
		var e struct {
			Payload    []byte
			Signatures []struct{ Sig []byte }
		}
		sealed := must(Seal(t.Context(), record(configuration(onGKE), Passed), must(ParsePrivateKey(private))))
		if err := json.Unmarshal(sealed, &e); err != nil {
			t.Fatal(err)
		}
		digest := sha256.Sum256(fmt.Appendf(nil, "DSSEv1 28 application/vnd.in-toto+json %d %s", len(e.Payload), e.Payload))
		if len(e.Signatures) != signatures || !ecdsa.VerifyASN1(&key.PublicKey, digest[:], e.Signatures[signatures-1].Sig) {
			t.Errorf("%s: the last of %d signatures is not over SHA-256", curve.Params().Name, len(e.Signatures))
		}
	}
}

func TestRedactionLeavesTheOriginalWhole(t *testing.T) {
	seen := Observation{Status: Failed, Reason: "it failed", Nodes: []string{"gh-21"}, Detail: "on gh-21"}
	r := &Record{Checks: []Check{{Observation: seen}}, Results: []Result{{Observation: seen}}}
	if text := string(must(json.Marshal(r.Redacted()))); strings.Contains(text, "gh-21") || strings.Count(text, "it failed") != 2 {
		t.Errorf("the redacted record is %s", text)
	}
	if text := string(must(json.Marshal(r))); strings.Count(text, "gh-21") != 4 {
		t.Errorf("the original is %s", text)
	}
}
