package prometheus

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/trigger"
)

// usualTenantHeader is that of Mimir and Cortex.
const usualTenantHeader = "X-Scope-OrgID"

func keyNames() connect.KeyNames {
	return connect.KeyNames{
		Prefix: "prometheus", Address: "prometheusURL",
		TurnTLSOn: "start prometheusURL with https://", TurnTLSOff: "start prometheusURL with http://",
		Credentials: "check which of prometheusTokenFromEnv, prometheusUsername with prometheusPasswordFromEnv, " +
			"and prometheusTenant the server needs (KEDA drops a FromEnv key if the workload lacks that variable)",
	}
}

// serverKeys declares the keys that say where the server is and how to get in.
func (s *settings) serverKeys() []trigger.Key {
	access := &s.Access
	username := trigger.Key{
		Name: "prometheusUsername", Common: true, Parameters: []string{"username"},
		Set: trigger.Into(&access.Username, parseUsername),
		Doc: "The user for basic authentication. It overrides the URL's.",
	}
	keys := []trigger.Key{
		{
			Name: "prometheusURL", Common: true, InKEDA: []string{"serverAddress", "namespace", "queryParameters"},
			Secret: true, Locates: true, DefaultDoc: "required",
			Set: trigger.Into(&s.URL, parseURL),
			Doc: "The server, such as `http://prometheus.monitoring.svc:9090`, with any path prefix and parameters. " +
				"`https://` turns TLS on.",
		},
		{
			Name: "prometheusTokenFromEnv", Secret: true, Parameters: []string{"bearerToken", "token"},
			Set: trigger.Into(&access.Token, trigger.ParseBearerToken),
			Doc: "The workload's variable that holds a bearer token.",
		},
		username,
		username.FromEnv(),
		{
			Name: "prometheusPasswordFromEnv", Common: true, Secret: true, Verbatim: true,
			Parameters: []string{"password"},
			Set:        trigger.Into(&access.Password, trigger.ParseText),
			Doc:        "The workload's variable that holds that user's password. It overrides the URL's.",
		},
		{
			Name: "prometheusTenant", Common: true, InKEDA: []string{"cortexOrgID", "customHeaders"},
			Locates: true, Parameters: []string{"customAuthValue"},
			Set: trigger.Into(&access.HeaderValue, parseTenant),
			Doc: "The tenant to query, on Mimir, Cortex or Thanos.",
		},
		{
			Name: "prometheusTenantHeader", DefaultDoc: "`" + usualTenantHeader + "`",
			Locates: true, Parameters: []string{"customAuthHeader"},
			Set: trigger.Into(&access.HeaderName, parseTenantHeader),
			Doc: "The header that carries the tenant, such as `THANOS-TENANT`.",
		},
	}
	keys = append(keys, access.TimeoutKey(keyNames()))
	return append(keys, access.TLS.Keys(keyNames())...)
}

func (s *settings) validateServer(p *trigger.Parser) {
	p.Require("prometheusURL", "set it to the server, such as http://prometheus.monitoring.svc:9090")
	s.validateTenant(p)
	server, err := url.Parse(string(s.URL))
	if err != nil || s.URL == "" {
		return // The URL's own mistake has been reported.
	}
	s.Access.TLS.On = server.Scheme == "https"
	s.Access.TLS.Validate(p, keyNames())
	s.validateCredentials(p, server.User)
	server.User = nil
	s.URL = trigger.Secret(server.String())
}

// validateCredentials also takes from the URL's user whatever no key overrides.
func (s *settings) validateCredentials(p *trigger.Parser, urlUser *url.Userinfo) {
	hasUsername := p.Given("prometheusUsername", "prometheusUsernameFromEnv")
	hasPassword := p.Given("prometheusPasswordFromEnv")
	switch {
	case urlUser != nil:
		p.Forbid("prometheusURL has a user too: keep one of them", "prometheusTokenFromEnv")
		urlPassword, _ := urlUser.Password()
		s.Access.Username = cmp.Or(s.Access.Username, trigger.Secret(urlUser.Username()))
		s.Access.Password = cmp.Or(s.Access.Password, trigger.Secret(urlPassword))
	case p.Given("prometheusTokenFromEnv") && (hasUsername || hasPassword):
		p.Fail("prometheusTokenFromEnv", "a request carries a token or a user and password, not both: keep one of them")
	case hasPassword:
		p.Require("prometheusUsername", "a password needs its user, here or in prometheusUsernameFromEnv")
	}
}

func (s *settings) validateTenant(p *trigger.Parser) {
	if p.Given("prometheusTenantHeader") {
		p.Require("prometheusTenant", "prometheusTenantHeader needs a tenant to carry")
	}
	if s.Access.HeaderValue != "" {
		s.Access.HeaderName = cmp.Or(s.Access.HeaderName, usualTenantHeader)
	}
}

// parseURL also takes host:port, and the URL of the query endpoint itself.
func parseURL(text string) (trigger.Secret, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	server, err := url.Parse(text)
	if err == nil {
		_, err = trigger.ParseAddress(server.Host)
	}
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Fragment != "" {
		return "", errors.New("not an http:// or https:// URL: write one such as http://prometheus.monitoring.svc:9090")
	}
	server.Path = strings.TrimSuffix(strings.TrimRight(server.Path, "/"), "/api/v1/query")
	return trigger.Secret(server.String()), nil
}

func parseUsername(text string) (trigger.Secret, error) {
	if strings.Contains(text, ":") {
		return "", errors.New("has a colon: give the user alone, and the password in prometheusPasswordFromEnv")
	}
	return trigger.Secret(text), nil
}

func parseTenant(text string) (string, error) {
	if !httpguts.ValidHeaderFieldValue(text) {
		return "", errors.New("not a tenant: write one such as team-a, on one line")
	}
	return text, nil
}

func parseTenantHeader(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) {
		return "", errors.New("not the name of a header: " +
			"write one such as THANOS-TENANT, and its value in prometheusTenant")
	}
	taken := []string{
		"Accept-Encoding", "Authorization", "Connection", "Content-Length", "Content-Type", "Host",
		"Transfer-Encoding", "User-Agent",
	}
	if slices.Contains(taken, http.CanonicalHeaderKey(text)) {
		return "", errors.New("is a header that inferscale sets itself: write the tenant's own, such as THANOS-TENANT")
	}
	return text, nil
}
