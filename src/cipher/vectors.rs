//! Published known answers, through whichever back ends this build has.

use super::{AesCbc, AesGcm, Secretbox};
use crate::value::Context;

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex).unwrap()
}

/// NIST SP 800-38A, F.2.1, F.2.3 and F.2.5: the first two blocks.
#[test]
fn nist_cbc() {
    let iv = std::array::from_fn(|i| i as u8);
    let plain = bytes("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51");
    for (key, expected) in [
        (
            "2b7e151628aed2a6abf7158809cf4f3c",
            "7649abac8119b246cee98e9b12e9197d5086cb9b507219ee95db113a917678b2",
        ),
        (
            "8e73b0f7da0e6452c810f32b809079e562f8ead2522c6b7b",
            "4f021db243bc633d7178183a9fa071e8b4d9ada9ad7dedf4e5e738763f69145a",
        ),
        (
            "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4",
            "f58c4c04d6e5f1ba779eabfb5f7bfbd69cfc4e967edb808d679f777bc6702c7d",
        ),
    ] {
        let (cipher, mut body) = (AesCbc::new(&bytes(key)).unwrap(), Vec::new());
        cipher.seal(iv, &plain, &mut body).unwrap();
        assert_eq!((&body[..16], &body[16..48], body.len()), (&iv[..], &bytes(expected)[..], 64));
        assert_eq!(*cipher.open(0, body.into()).unwrap(), plain);
    }
}

/// McGrew and Viega's GCM specification, as NIST publishes it: test cases 4, 10 and 16.
#[test]
fn nist_gcm() {
    let key = bytes("feffe9928665731c6d6a8f9467308308").repeat(2);
    let (nonce, aad) = (bytes("cafebabefacedbaddecaf888"), bytes("feedfacedeadbeeffeedfacedeadbeefabaddad2"));
    let plain = bytes(
        "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72\
         1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39",
    );
    for (key_len, expected) in [
        (
            16,
            "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e\
             21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e0915bc94fbc3221a5db94fae95ae7121a47",
        ),
        (
            24,
            "3980ca0b3c00e841eb06fac4872a2757859e1ceaa6efd984628593b40ca1e19c\
             7d773d00c144c525ac619d18c84a3f4718e2448b2fe324d9ccda27102519498e80f1478f37ba55bd6d27618c",
        ),
        (
            32,
            "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa\
             8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f66276fc6ece0f4e1768cddf8853bb2d551b",
        ),
    ] {
        let (cipher, cx, mut body) = (AesGcm::new(&key[..key_len]).unwrap(), Context::new(&aad), Vec::new());
        cipher.seal(nonce[..].try_into().unwrap(), &plain, &cx, &mut body).unwrap();
        assert_eq!(body, [nonce.clone(), bytes(expected)].concat());
        assert_eq!(*cipher.open(0, body.into(), &cx).unwrap(), plain);
    }
}

/// Bernstein, "Cryptography in NaCl", section 10.
#[test]
fn nacl_secretbox() {
    let cipher =
        Secretbox::new(&bytes("1b27556473e985d462cd51197a9a46c76009549eac6474f206c4ee0844f68389")).unwrap();
    let nonce = bytes("69696ee955b62b73cd62bda875fc73d68219e0036b7a0b37");
    let plain = bytes(
        "be075fc53c81f2d5cf141316ebeb0c7b5228c52a4c62cbd44b66849b64244ffce5ecbaaf33bd751a1ac728d4\
         5e6c61296cdc3c01233561f41db66cce314adb310e3be8250c46f06dceea3a7fa1348057e2f6556ad6b1318a\
         024a838f21af1fde048977eb48f59ffd4924ca1c60902e52f0a089bc76897040e082f937763848645e0705",
    );
    let boxed = bytes(
        "f3ffc7703f9400e52a7dfb4b3d3305d9\
         8e993b9f48681273c29650ba32fc76ce48332ea7164d96a4476fb8c531a1186ac0dfc17c98dce87b4da7f011\
         ec48c97271d2c20f9b928fe2270d6fb863d51738b48eeee314a7cc8ab932164548e526ae90224368517acfea\
         bd6bb3732bc0e9da99832b61ca01b6de56244a9e88d5f9b37973f622a43d14a6599b1f654cb45a74e355a5",
    );
    let mut body = Vec::new();
    cipher.seal(nonce[..].try_into().unwrap(), &plain, &mut body).unwrap();
    assert_eq!(body, [nonce, boxed].concat());
    assert_eq!(*cipher.open(body.into()).unwrap(), plain);
}
