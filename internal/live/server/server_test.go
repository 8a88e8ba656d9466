package server

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"testing"

	"k8s.io/client-go/util/cert"

	"gpufleet.dev/gpufleet/internal/live/daemon"
)

// certify writes a new key pair, and returns what trusts it alone.
func (s *scene) certify() *tls.Config {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	s.must(err)
	s.write("tls.crt", string(certPEM))
	s.write("tls.key", string(keyPEM))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return &tls.Config{RootCAs: roots}
}

// addresses passes on where the log says that the webhook listens.
type addresses chan string

func (a addresses) Write(line []byte) (int, error) {
	if match := regexp.MustCompile(`webhook=https://(\S+)`).FindSubmatch(line); match != nil {
		a <- string(match[1])
	}
	return len(line), nil
}

func TestTakesANewCertificateAndFinishesItsRequests(t *testing.T) {
	var first *tls.Config
	listening := make(addresses, 1)
	s := newScene(t, func(s *scene, o *Options) {
		first, o.CertFile, o.KeyFile, o.Log = s.certify(), s.dir+"/tls.crt", s.dir+"/tls.key", slog.New(slog.NewTextHandler(listening, nil))
	})
	poller := s.reloader
	s.reloader = &daemon.Reloader{} // The test does the polling.
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	address := <-listening

	second := s.certify()
	poller.Check()
	s.write("tls.key", "half written")
	poller.Check()
	if _, err := tls.Dial("tcp", address, first); err == nil {
		t.Error("the first certificate is still served")
	}
	conn, err := tls.Dial("tcp", address, second)
	s.must(err)
	defer func() { _ = conn.Close() }()

	// The server asks for the body once the request is in its hands.
	body, replies := s.reviewOf("ml", pod(tooMany)), bufio.NewReader(conn)
	status := func() (string, string) {
		response, err := http.ReadResponse(replies, nil)
		s.must(err)
		defer func() { _ = response.Body.Close() }()
		var text bytes.Buffer
		_, err = text.ReadFrom(response.Body)
		s.must(err)
		return response.Status, text.String()
	}
	_, err = fmt.Fprintf(conn, "POST /validate HTTP/1.1\r\nHost: gpufleet\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	s.must(err)
	s.expect(fmt.Sprint(status()), "100")
	stop()
	for {
		late, err := tls.Dial("tcp", address, second)
		if err != nil {
			break
		}
		_ = late.Close()
	}
	_, err = conn.Write(body)
	s.must(err)
	s.expect(fmt.Sprint(status()), "200", "can never run")
	s.must(<-ended)
}
