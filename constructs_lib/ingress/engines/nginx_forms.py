"""The annotations of ingress-nginx v1.15.1, and the values that each takes."""

_WORD = r"-._~a-zA-Z0-9/:"
RANGES = "addresses or ranges, with commas between them"
# The values that the controller accepts: a pattern, its description, and the annotations that take it.
_FORMS = (
    (
        "[01tTfF]|true|false|True|False|TRUE|FALSE",
        '"true" or "false"',
        "auth-always-set-cookie auth-keepalive-share-vars auth-tls-pass-certificate-to-upstream canary "
        "cors-allow-credentials disable-proxy-intercept-errors enable-access-log enable-cors enable-global-auth "
        "enable-modsecurity enable-opentelemetry enable-owasp-core-rules enable-rewrite-log force-ssl-redirect "
        "from-to-www-redirect http2-push-preload opentelemetry-trust-incoming-span preserve-trailing-slash "
        "relative-redirects service-upstream session-cookie-change-on-failure "
        "session-cookie-conditional-samesite-none session-cookie-secure ssl-passthrough ssl-prefer-server-ciphers "
        "ssl-redirect upstream-hash-by-subset use-port-in-redirects use-regex",
    ),
    (
        "[-+]?[0-9]+",
        "a whole number, with no unit",
        "auth-keepalive auth-keepalive-requests auth-keepalive-timeout auth-tls-verify-depth canary-weight "
        "canary-weight-total cors-max-age limit-burst-multiplier limit-connections limit-rate limit-rate-after "
        "limit-rpm limit-rps permanent-redirect-code proxy-buffers-number proxy-connect-timeout "
        "proxy-next-upstream-timeout proxy-next-upstream-tries proxy-read-timeout proxy-send-timeout "
        "proxy-ssl-verify-depth temporal-redirect-code upstream-hash-by-subset-size",
    ),
    (
        " *[0-9]+[bkmgBKMG]? *",
        'a size such as "16k"',
        "client-body-buffer-size proxy-body-size proxy-buffer-size proxy-busy-buffers-size proxy-max-temp-file-size",
    ),
    (
        " *(?:on|off) *",
        '"on" or "off"',
        "mirror-request-body proxy-buffering proxy-request-buffering proxy-ssl-server-name proxy-ssl-verify",
    ),
    (
        f"[{_WORD} ]+",
        "only letters, digits, spaces and - . _ ~ / :",
        "auth-proxy-set-headers auth-realm auth-secret auth-tls-secret canary-by-cookie canary-by-header "
        "canary-by-header-value custom-headers fastcgi-params-configmap proxy-ssl-secret session-cookie-domain "
        "session-cookie-name",
    ),
    (f"[{_WORD}, ]+", 'statuses and times such as "200 10m, 401 1m"', "auth-cache-duration"),
    (
        f"[{_WORD},?&= ]+",
        "only letters, digits and - . _ ~ / : , ? & =",
        "auth-request-redirect auth-signin-redirect-param permanent-redirect proxy-cookie-path proxy-redirect-from "
        "proxy-redirect-to session-cookie-path temporal-redirect",
    ),
    (f"[{_WORD},?&=$ ]+", "only letters, digits and - . _ ~ / : , ? & = $", "auth-signin auth-url"),
    (f"[{_WORD}$]+", "only letters, digits and - . _ ~ / : $", "app-root rewrite-target x-forwarded-prefix"),
    (r"[-\w, ]+", "header names, with commas between them", "auth-response-headers cors-allow-headers"),
    (
        r" *\* *|(?: *(?:[a-z]+://(?:\*\.)?[-A-Za-z0-9.]*(?::[0-9]+)?|null) *(?:,|$))+ *",
        '"*", or origins that have a name or an IPv4 address',
        "cors-allow-origin",
    ),
    ("basic|digest", '"basic" or "digest"', "auth-type"),
    ("auth-file|auth-map", '"auth-file" or "auth-map"', "auth-secret-type"),
    ("on|off|optional|optional_no_ca", '"on", "off", "optional" or "optional_no_ca"', "auth-tls-verify-client"),
    ("CN=.*", '"CN=" and a regular expression', "auth-tls-match-cn"),
    (" *(?i:auto_http|https?|grpcs?|fcgi) *", "HTTP, HTTPS, AUTO_HTTP, GRPC, GRPCS or FCGI", "backend-protocol"),
    (" *cookie *", '"cookie"', "affinity"),
    (" *(?:any|all) *", '"any" or "all"', "satisfy"),
    (
        "",
        RANGES,
        "allowlist-source-range denylist-source-range limit-allowlist limit-whitelist whitelist-source-range",
    ),
    (
        "(?s).*",
        "any text",
        "affinity-canary-behavior affinity-mode auth-cache-key auth-method auth-snippet auth-tls-error-page "
        "canary-by-header-pattern configuration-snippet connection-proxy-header cors-allow-methods "
        "cors-expose-headers custom-http-errors default-backend fastcgi-index load-balance mirror-host mirror-target "
        "modsecurity-snippet modsecurity-transaction-id opentelemetry-operation-name proxy-cookie-domain "
        "proxy-http-version proxy-next-upstream proxy-ssl-ciphers proxy-ssl-name proxy-ssl-protocols server-alias "
        "server-snippet session-cookie-expires session-cookie-max-age session-cookie-samesite ssl-ciphers "
        "stream-snippet upstream-hash-by upstream-vhost",
    ),
)
FORMS = {name: (pattern, wanted) for pattern, wanted, names in _FORMS for name in names.split()}
