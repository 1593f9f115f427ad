package identity

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// VerifyGrant returns the identity for the tokens from a provider's token endpoint. Providers may keep claims out of
// the ID token, so if one that Tenon reads is missing, it asks UserInfo with the access token.
func (v *Verifier) VerifyGrant(ctx context.Context, name, idToken, accessToken string) (Identity, error) {
	p := v.named(name)
	if p == nil {
		return Identity{}, noProvider(name)
	}
	found, err := p.verify(ctx, idToken)
	if err != nil {
		return Identity{}, err
	}
	var info claims
	needed := p.lacksGroups(found) || !found.has(p.SubjectField) || v.lacksSignUpClaims(p, found)
	if needed || !found.has(p.EmailField) {
		info, err = p.askUserInfo(ctx, found, accessToken)
		if err != nil && needed { // an address that no rule reads is only displayed
			return Identity{}, err
		}
	}
	return p.identifyWhole(found, info)
}

// Renew brings an identity up to date after a refresh that gave no ID token.
func (v *Verifier) Renew(ctx context.Context, old Identity, accessToken string) (Identity, error) {
	p := v.named(old.Provider)
	if p == nil {
		return Identity{}, noProvider(old.Provider)
	}
	info, err := p.askUserInfo(ctx, old.fromToken, accessToken)
	if isNotAccepted(err) && old.fromUserInfo == nil {
		return old, nil // the refresh has shown that the grant stands, and its token is not for UserInfo
	}
	if err != nil {
		return Identity{}, err
	}
	who, err := p.identifyWhole(old.fromToken, info)
	if err == nil && who.Subject != old.Subject {
		return Identity{}, rejected("the provider %s now gives another %s; sign in again", p.Name, p.SubjectField)
	}
	return who, err
}

// Admit returns a refusal unless who may get a new tenant. token is the one that who was verified by, or blank.
func (v *Verifier) Admit(ctx context.Context, who Identity, token string) error {
	if who.TeamsUnknown != nil {
		return who.TeamsUnknown
	}
	p := v.named(who.Provider)
	if p != nil && token != "" && opensUserInfo(who.fromToken) && v.lacksSignUpClaims(p, who.claims) {
		info, err := p.askUserInfo(ctx, who.fromToken, token)
		if err != nil && !isNotAccepted(err) {
			return err
		}
		who, err = p.identify(who.fromToken, info)
		if err != nil {
			return err
		}
	}
	if err := v.signUps.Admit(who); err != nil {
		return apierror.Forbidden("%v; ask the operator for access", err)
	}
	return nil
}

func noProvider(name string) error {
	return rejected("there is no provider %.80q any more; sign in again", name)
}

// completeBearer asks UserInfo for the groups that a bearer token lacks. If the token is one that UserInfo does not
// take, it sets TeamsUnknown, so that a team's member is not given a personal tenant by mistake.
func (p *provider) completeBearer(ctx context.Context, who Identity, token string) (Identity, error) {
	if !p.lacksGroups(who.claims) {
		return who, nil
	}
	unknown := who.claims.has("nonce") || who.claims.has("at_hash") // an ID token, which UserInfo does not take
	var info claims
	if opensUserInfo(who.claims) {
		var err error
		info, err = p.askUserInfo(ctx, who.claims, token)
		unknown = isNotAccepted(err)
		if err != nil && !unknown && p.TeamPrefix != "" {
			return Identity{}, err
		}
	}
	who, err := p.identifyWhole(who.fromToken, info)
	if unknown && p.TeamPrefix != "" && p.ValidationURL == "" {
		who.TeamsUnknown = apierror.Forbidden("the token has no claim %s, so your team is unknown; "+
			"send an access token with the scope openid, or sign in once on the console's page", p.GroupsField)
	}
	return who, err
}

// opensUserInfo reports whether a JWT is an access token with the scope that UserInfo asks for.
func opensUserInfo(found claims) bool {
	scopes := strings.Join(slices.Concat(found.values("scope"), found.values("scp")), " ")
	return slices.Contains(strings.Fields(scopes), "openid")
}

func (p *Provider) lacksGroups(found claims) bool {
	return (p.TeamPrefix != "" || len(p.OperatorGroups) > 0) && !found.has(p.GroupsField)
}

func (v *Verifier) lacksSignUpClaims(p *provider, found claims) bool {
	fields := slices.Collect(maps.Keys(v.signUps.Claims))
	if len(v.signUps.EmailDomains) > 0 {
		fields = append(fields, p.EmailField, p.verifiedField(found))
	}
	return slices.ContainsFunc(fields, func(field string) bool { return !found.has(field) })
}

// identifyWhole is like identify, but refuses an overage: a provider's note that the groups are too many to list.
func (p *Provider) identifyWhole(fromToken, fromUserInfo claims) (Identity, error) {
	who, err := p.identify(fromToken, fromUserInfo)
	overage := who.claims.has("_claim_names."+p.GroupsField) || who.claims.isTrue("hasgroups")
	if overage && p.TeamPrefix != "" && !who.claims.has(p.GroupsField) {
		return Identity{}, rejected("you are in more groups than the provider %s puts in a token (a groups overage), "+
			"so your team is unknown; have its administrator send only the groups assigned to this application", p.Name)
	}
	return who, err
}

// askUserInfo returns the claims from a provider's UserInfo endpoint, or nil if it has none.
func (p *provider) askUserInfo(ctx context.Context, fromToken claims, accessToken string) (claims, error) {
	i, ok := p.source.(*issuer)
	if !ok || accessToken == "" {
		return nil, nil
	}
	endpoint, err := i.userInfoEndpoint(ctx)
	if endpoint == nil {
		return nil, err
	}
	info, err := endpoint.verify(ctx, accessToken)
	if err == nil && info.value("sub") != fromToken.value("sub") {
		return nil, rejected("the UserInfo of %s is about another subject than its token; sign in again", p.Name)
	}
	return info, err
}

// userInfoEndpoint returns the UserInfo endpoint, or nil. It waits for discovery if no token has caused that yet, as
// when a session outlasts a restart.
func (i *issuer) userInfoEndpoint(ctx context.Context) (*validator, error) {
	i.mu.Lock()
	discovered := i.keys != nil
	i.mu.Unlock()
	if !discovered {
		select {
		case <-i.refresh():
		case <-ctx.Done():
			return nil, i.unavailable(ctx.Err())
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.keys == nil {
		return nil, i.unavailable(errors.Join(errors.New("its keys are unknown"), i.failure))
	}
	return i.userInfo, nil
}

// setUserInfo stores the endpoint that discovery names, unless using it would send tokens without TLS.
func (i *issuer) setUserInfo(endpoint string) {
	address, err := url.Parse(endpoint)
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case err != nil || address.Host == "", address.Scheme != "https" && !i.AllowHTTP && !IsLoopback(address.Hostname()):
		i.userInfo = nil
	case i.userInfo == nil || i.userInfo.ValidationURL != endpoint:
		i.userInfo = newValidator(&Provider{
			Name: i.Name, ValidationURL: endpoint, Cache: i.Cache,
			Method: http.MethodGet, Header: "Authorization", Scheme: new("Bearer"),
		}, *i.client)
	}
}

// merge returns a token's claims overridden by UserInfo's, except for those that describe the token itself.
func merge(fromToken, fromUserInfo claims) claims {
	if fromUserInfo == nil {
		return fromToken
	}
	all := maps.Clone(fromToken)
	for name, value := range fromUserInfo {
		if value != nil && !slices.Contains([]string{"iss", "aud", "exp", "nonce"}, name) {
			all[name] = value
		}
	}
	return all
}
