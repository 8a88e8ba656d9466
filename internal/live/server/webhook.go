package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"runtime/debug"
	"strings"
	"time"
	"unicode"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"gpufleet.dev/gpufleet/internal/model/site"
)

const (
	// reviewTimeout is below the timeoutSeconds of the shipped webhook configuration, so that we
	// answer before the API server gives up.
	reviewTimeout = 2 * time.Second
	reviewWorkers = 32
)

// A decision is the outcome of a review. Only refused keeps the object out of the cluster.
type decision string

const (
	admitted  decision = "admitted"
	refused   decision = "refused"
	warned    decision = "warned"
	undecided decision = "undecided"
	ignored   decision = "ignored"
)

// An answer is a decision, with the messages for whoever submitted the object.
type answer struct {
	decision decision
	// refusal says why the workload in culprit was refused.
	refusal  string
	culprit  *site.Workload
	warnings []string
}

func cannotDecide(err error) answer {
	return answer{decision: undecided, warnings: []string{"not checked: " + err.Error()}}
}

func (s *Server) validate(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r, maxReview)
	if !ok {
		return
	}
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &review); err != nil || review.Request == nil || review.APIVersion != admissionv1.SchemeGroupVersion.String() {
		fail(w, http.StatusBadRequest, "the body must be an AdmissionReview of %s with a request", admissionv1.SchemeGroupVersion)
		return
	}
	a := s.review(r.Context(), review.Request)
	s.metrics.reviews.WithLabelValues(string(a.decision)).Inc()
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: a.decision != refused}
	for _, warning := range a.warnings {
		response.Warnings = append(response.Warnings, "gpufleet: "+oneLine(warning))
	}
	if !response.Allowed {
		response.Result = &metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: oneLine(a.refusal),
		}
	}
	reply(w, http.StatusOK, admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

// oneLine replaces control characters with spaces, because the API server drops a warning that has one.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func (s *Server) review(ctx context.Context, request *admissionv1.AdmissionRequest) answer {
	for _, pattern := range s.Ignored {
		if match, _ := path.Match(pattern, request.Namespace); match {
			return answer{decision: ignored}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	var workloads []site.Workload
	evaluateIn := func(st *state) answer {
		return s.bounded(ctx, func() (a answer) {
			var err error
			if workloads == nil {
				workloads, err = submitted(request)
			}
			switch {
			case err != nil:
				return cannotDecide(err)
			case len(workloads) == 0:
				return answer{decision: ignored}
			case st.err != nil:
				return cannotDecide(st.err)
			}
			return decide(st.evaluator.Until(ctx.Done()), workloads)
		})
	}
	st := s.state.Load()
	a := evaluateIn(st)
	if a.decision == refused && !s.stillRefused(ctx, st, a.culprit) {
		// The node or the quota that the workload needs may have just been added.
		if newer, err := s.current(ctx); err != nil {
			a = cannotDecide(err)
		} else if newer != st {
			a = evaluateIn(newer)
		}
	}
	if a.decision == refused && s.WarnOnly {
		return answer{decision: warned, warnings: append([]string{a.refusal}, a.warnings...)}
	}
	return a
}

// stillRefused reports whether a workload that st refuses is certain to be refused after the changes since st too.
func (s *Server) stillRefused(ctx context.Context, st *state, workload *site.Workload) bool {
	if s.changes.count.Load() == st.changes {
		return true
	}
	a := s.bounded(ctx, func() answer {
		if evaluator := st.changedNodes(&s.changes); evaluator != nil {
			return decide(evaluator.Until(ctx.Done()), []site.Workload{*workload})
		}
		return answer{decision: undecided}
	})
	return a.decision == refused
}

// bounded runs work, and answers undecided if it takes too long or panics. Abandoned work keeps its slot until it ends.
func (s *Server) bounded(ctx context.Context, work func() answer) answer {
	select {
	case s.reviewSlots <- struct{}{}:
	case <-ctx.Done():
		return cannotDecide(errors.New("the webhook is too busy"))
	}
	done := make(chan answer, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				s.Log.Error("a review panicked", "cause", cause, "stack", string(debug.Stack()))
				done <- cannotDecide(errors.New("the webhook has failed"))
			}
			<-s.reviewSlots
		}()
		done <- work()
	}()
	select {
	case a := <-done:
		if ctx.Err() == nil {
			return a
		}
	case <-ctx.Done():
	}
	return cannotDecide(fmt.Errorf("no verdict within %s", reviewTimeout))
}
