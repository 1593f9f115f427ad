-- A script for wrk that sends requests as browsers do through ingress-nginx.
--
-- Its argument names one kind of request. Without one it sends the mix, on connections that are kept alive.

local function browserHeaders(cookieSize)
  return {
    ["User-Agent"] = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0 Safari/537.36",
    ["Accept"] = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
    ["Accept-Language"] = "en-GB,en;q=0.9",
    ["Accept-Encoding"] = "gzip, deflate, br, zstd",
    ["Referer"] = "https://shop.example.com/",
    ["Sec-Ch-Ua"] = '"Chromium";v="131", "Not_A Brand";v="24"',
    ["Sec-Ch-Ua-Mobile"] = "?0",
    ["Sec-Ch-Ua-Platform"] = '"Linux"',
    ["Sec-Fetch-Dest"] = "document",
    ["Sec-Fetch-Mode"] = "navigate",
    ["Sec-Fetch-Site"] = "same-origin",
    ["Priority"] = "u=0, i",
    ["Cookie"] = "session=" .. string.rep("c", cookieSize),
    -- ingress-nginx adds these.
    ["X-Request-ID"] = "5f1c0e0a9b7d4c3e8a6b2d1f0e9c8b7a",
    ["X-Real-IP"] = "203.0.113.7",
    ["X-Forwarded-For"] = "203.0.113.7",
    ["X-Forwarded-Host"] = "shop.example.com",
    ["X-Forwarded-Port"] = "443",
    ["X-Forwarded-Proto"] = "https",
    ["X-Forwarded-Scheme"] = "https",
    ["X-Scheme"] = "https",
  }
end

-- share is how many of the mix's 20 requests are of the kind.
local kinds = {
  { name = "get", share = 13, method = "GET", cookieSize = 200 },
  { name = "head", share = 1, method = "HEAD", cookieSize = 200 },
  { name = "cookie", share = 2, method = "GET", cookieSize = 6 * 1024 },
  { name = "post-1k", share = 3, method = "POST", cookieSize = 200, bodySize = 1024 },
  { name = "post-64k", share = 1, method = "POST", cookieSize = 200, bodySize = 64 * 1024 },
}

local requests = {}

function init(args)
  for _, kind in ipairs(kinds) do
    if args[1] == nil or args[1] == kind.name then
      local headers = browserHeaders(kind.cookieSize)
      local body
      if kind.bodySize then
        headers["Content-Type"] = "text/plain"
        body = string.rep("b", kind.bodySize)
      end
      for _ = 1, kind.share do
        table.insert(requests, wrk.format(kind.method, nil, headers, body))
      end
    end
  end
  assert(#requests > 0, "no such kind of request")
end

function request()
  return requests[math.random(#requests)]
end
