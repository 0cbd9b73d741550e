package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"highwater/internal/api"
)

// spec has huma build each operation's handler and description. Mounting them is left to the route table.
type spec struct {
	http.Handler // huma asks for one, and never calls it
	api          huma.API
	explain      func(context.Context, error) error
	built        http.HandlerFunc
}

func newSpec(explain func(context.Context, error) error) *spec {
	config := huma.DefaultConfig("Highwater", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.Info.Description = "The API of highwater-server. Clients must ignore fields that they do not know."
	config.Servers = []*huma.Server{{URL: prefix}}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.AllowAdditionalPropertiesByDefault = true
	s := &spec{explain: explain}
	s.api = humago.New(s, config)
	return s
}

// HandleFunc receives the handler of the operation that is being registered.
func (s *spec) HandleFunc(_ string, handler func(http.ResponseWriter, *http.Request)) {
	s.built = handler
}

func (s *spec) json() func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		text, err := json.MarshalIndent(s.api.OpenAPI(), "", "  ")
		return append(text, '\n'), err
	})
}

type reply[T any] struct{ Body T }

// endpoint is a route of the API that answers with JSON.
func endpoint[In, Out any](s *spec, role api.Role, method, path, summary string,
	serve func(context.Context, *In) (Out, error), options ...func(*huma.Operation)) Route {
	return operation(s, role, method, path, summary, func(ctx context.Context, in *In) (*reply[Out], error) {
		out, err := serve(ctx, in)
		return &reply[Out]{out}, err
	}, options...)
}

// operation is a route of the API. In holds its parameters and its Body, and Out its headers and its Body, as huma reads them.
func operation[In, Out any](s *spec, role api.Role, method, path, summary string,
	serve func(context.Context, *In) (*Out, error), options ...func(*huma.Operation)) Route {
	op := huma.Operation{
		OperationID: strings.ToLower(strings.NewReplacer(" a ", "-", " the ", "-", " ", "-").Replace(summary)),
		Method:      method, Path: path, Summary: summary, Description: fmt.Sprintf("Needs the role %s.", role),
		Security: []map[string][]string{{"token": {string(role)}}}, MaxBodyBytes: bodyLimit(role), BodyReadTimeout: 15 * time.Second,
	}
	for _, option := range options {
		option(&op)
	}
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := serve(ctx, in)
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		return out, nil
	})
	if body, ok := reflect.TypeFor[In]().FieldByName("Body"); ok && !op.SkipValidateBody {
		// A person's misspelt dry_run or lifetime_seconds must not pass in silence.
		s.api.OpenAPI().Components.Schemas.Schema(body.Type, false, "").AdditionalProperties = false
	}
	return Route{Method: method, Path: prefix + path, Role: role, serve: s.built}
}

// fromAgents takes a body with fields that this release does not know, or without some that it does.
func fromAgents(op *huma.Operation) { op.SkipValidateBody = true }

// longPoll is described by huma but served without it, which keeps the stack of each waiting request small.
func longPoll[In, Out any](s *spec, role api.Role, path, summary string, serve http.HandlerFunc) Route {
	route := endpoint[In, Out](s, role, http.MethodGet, path, summary, nil)
	route.serve = serve
	return route
}

func (h *Handler) serveOpenAPI(w http.ResponseWriter, r *http.Request) {
	text, err := h.openAPI()
	if err != nil {
		h.refuse(r.Context(), w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(text) // the client has gone
}
