"""The keys that Traefik 3.7 reads from a dynamic file, as its package `config/dynamic` defines them."""

SECTIONS = {
    "http": "middlewares models routers serversTransports services",
    "tcp": "middlewares routers serversTransports services",
    "udp": "routers services",
    "tls": "certificates options stores",
}
ROUTER = "entryPoints middlewares observability parentRefs priority rule ruleSyntax service tls"
MIDDLEWARES = {
    "addPrefix": "prefix",
    "basicAuth": "headerField realm removeHeader users usersFile",
    "buffering": "maxRequestBodyBytes maxResponseBodyBytes memRequestBodyBytes memResponseBodyBytes retryExpression",
    "chain": "middlewares",
    "circuitBreaker": "checkPeriod expression fallbackDuration recoveryDuration responseCode",
    "compress": "defaultEncoding encodings excludedContentTypes includedContentTypes minResponseBodyBytes",
    "contentType": "autoDetect",
    "digestAuth": "headerField realm removeHeader users usersFile",
    "encodedCharacters": (
        "allowEncodedBackSlash allowEncodedHash allowEncodedNullCharacter allowEncodedPercent allowEncodedQuestionMark "
        "allowEncodedSemicolon allowEncodedSlash"
    ),
    "errors": "errorRequestHeaders query service status statusRewrites",
    "forwardAuth": (
        "addAuthCookiesToResponse address authRequestHeaders authResponseHeaders authResponseHeadersRegex "
        "authSigninURL forwardBody headerField maxBodySize maxResponseBodySize preserveLocationHeader "
        "preserveRequestMethod tls trustForwardHeader"
    ),
    "grpcWeb": "allowOrigins",
    "headers": (
        "accessControlAllowCredentials accessControlAllowHeaders accessControlAllowMethods "
        "accessControlAllowOriginList accessControlAllowOriginListRegex accessControlExposeHeaders accessControlMaxAge "
        "addVaryHeader allowedHosts browserXssFilter contentSecurityPolicy contentSecurityPolicyReportOnly "
        "contentTypeNosniff customBrowserXSSValue customFrameOptionsValue customRequestHeaders customResponseHeaders "
        "featurePolicy forceSTSHeader frameDeny hostsProxyHeaders isDevelopment permissionsPolicy publicKey "
        "referrerPolicy sslForceHost sslHost sslProxyHeaders sslRedirect sslTemporaryRedirect stsIncludeSubdomains "
        "stsPreload stsSeconds"
    ),
    "inFlightReq": "amount sourceCriterion",
    "ipAllowList": "ipStrategy rejectStatusCode sourceRange",
    "ipWhiteList": "ipStrategy sourceRange",
    "passTLSClientCert": "info pem",
    "plugin": "",  # each plugin has keys of its own
    "rateLimit": "average burst period redis sourceCriterion",
    "redirectRegex": "permanent regex replacement",
    "redirectScheme": "permanent port scheme",
    "replacePath": "path",
    "replacePathRegex": "regex replacement",
    "retry": (
        "attempts disableRetryOnNetworkError initialInterval maxRequestBodyBytes retryNonIdempotentMethod "
        "status timeout"
    ),
    "stripPrefix": "forceSlash prefixes",
    "stripPrefixRegex": "regex",
}
GUARDS = {
    "basicauth": "auth",
    "digestauth": "auth",
    "forwardauth": "auth",
    "ipallowlist": "allow",
    "ipwhitelist": "allow",
}
# What follows `traefik.ingress.kubernetes.io/` in the annotations that it reads on an Ingress.
ANNOTATIONS = (
    "router.entrypoints router.middlewares router.observability.accesslogs router.observability.metrics "
    "router.observability.traceverbosity router.observability.tracing router.pathmatcher router.priority "
    "router.rulesyntax router.tls router.tls.certresolver router.tls.options"
)
