# A revocation refunds the reserved permits that it observed, although their thread may have used one.
s/atomic_compare_exchange_weak(&cache->reservation, &observed, cleared)/atomic_exchange(\&cache->reservation, cleared)/
