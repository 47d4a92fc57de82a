// <assert.h>. NVRTC has the macro already.
#if !defined(assert) && defined(NDEBUG)
#define assert(...) ((void)0)
#elif !defined(assert)
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __func__))
#endif
