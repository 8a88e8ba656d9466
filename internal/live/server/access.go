package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"gpufleet.dev/gpufleet/internal/text/input"
)

// A token is the digest of a bearer token that is read again when its file changes.
type token struct {
	file   string
	digest atomic.Pointer[[sha256.Size]byte]
}

func (t *token) files() []string { return []string{t.file} }

func (t *token) load() error {
	data, err := input.ReadFile(t.file)
	if err != nil {
		return err
	}
	words := strings.Fields(string(data))
	if len(words) != 1 {
		return fmt.Errorf("%s must contain one token, and nothing else", t.file)
	}
	t.digest.Store(new(sha256.Sum256([]byte(words[0]))))
	return nil
}

func (t *token) accepts(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	digest := sha256.Sum256([]byte(given))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(digest[:], t.digest.Load()[:]) == 1
}

// authenticated requires the bearer token. If none is configured it requires a loopback Host header, which keeps out a
// web page that points its own domain at loopback (DNS rebinding).
func (s *Server) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case s.token != nil && !s.token.accepts(r):
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, "a bearer token is needed")
		case s.token == nil && !isLoopback(r.Host):
			fail(w, http.StatusForbidden, "without a token this server answers only as localhost")
		default:
			next(w, r)
		}
	}
}

// isLoopback reports whether a host, with or without a port, is a loopback address or localhost.
func isLoopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	ip, err := netip.ParseAddr(strings.Trim(address, "[]"))
	return address == "localhost" || err == nil && ip.IsLoopback()
}
